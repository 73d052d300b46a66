// A libFuzzer target for the GGUF reader. tests/fuzz/run builds and runs it.
#include <cstddef>
#include <cstdint>
#include <string>

#include "gguf/use_file.hpp"

// NOLINTNEXTLINE(readability-identifier-naming): the name is libFuzzer's
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  posenc::test::use_gguf(std::string(data, data + size), size);
  return 0;
}
