#include "examples/support/safetensors.hpp"

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <limits>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include <gtest/gtest.h>

namespace {

using examples::Safetensors;

template <class T>
std::string bytes_of(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

template <class Tensor>
std::vector<typename Tensor::Scalar> values_of(const Tensor& tensor) {
  return {tensor.data(), tensor.data() + tensor.size()};
}

std::string file_of(const std::string& header, const std::string& data = {}) {
  return bytes_of<std::uint64_t>({header.size()}) + header + data;
}

/// A header with one tensor, "t". The shape and the offsets are JSON.
std::string header_of(const std::string& dtype, const std::string& shape, const std::string& offsets) {
  return R"({"t": {"dtype": ")" + dtype + R"(", "shape": )" + shape + R"(, "data_offsets": )" + offsets + "}}";
}

/// A header whose tensors "a", "b"... are these ranges of bytes.
std::string header_of_ranges(const std::vector<std::pair<int, int>>& ranges) {
  nlohmann::json header = nlohmann::json::object();
  for (char name = 'a'; const auto& [first, end] : ranges) {
    header[std::string(1, name++)] = {{"dtype", "U8"}, {"shape", {end - first}}, {"data_offsets", {first, end}}};
  }
  return header.dump();
}

class SafetensorsTest : public testing::Test {
 protected:
  void TearDown() override { std::filesystem::remove(path_); }

  const std::filesystem::path& path() const { return path_; }

  Safetensors open(const std::string& contents) const {
    std::ofstream(path_, std::ios::binary) << contents;
    return Safetensors(path_);
  }

  /// Whether `action` throws an error that names the file and holds `words`.
  template <class Action>
  testing::AssertionResult fails(const Action& action, const std::string& words) const {
    try {
      action();
    } catch (const examples::SafetensorsError& error) {
      const std::string message = error.what();
      if (message.starts_with(path_.string()) && message.find(words) != std::string::npos) {
        return testing::AssertionSuccess();
      }
      return testing::AssertionFailure() << "the message is: " << message;
    }
    return testing::AssertionFailure() << "nothing was thrown";
  }

  testing::AssertionResult refuses(const std::string& contents, const std::string& words) const {
    return fails([&] { open(contents); }, words);
  }

 private:
  std::filesystem::path path_ =
      std::filesystem::path(testing::TempDir()) / ("posenc_" + std::to_string(std::random_device()()) + ".safetensors");
};

TEST_F(SafetensorsTest, ReadsFloatsInRowMajorOrderFromAnUnalignedOffset) {
  const auto file = open(file_of(R"({"x": {"dtype": "U8", "shape": [1], "data_offsets": [0, 1]},
                                     "t": {"dtype": "F32", "shape": [2, 3], "data_offsets": [1, 25]}})",
                                 std::string("x") + bytes_of<float>({1, 2, 3, 4, 5, 6})));
  const auto tensor = file.read<float, 2>("t");
  EXPECT_EQ(file.shape("t"), (std::vector<Eigen::Index>{2, 3}));
  EXPECT_EQ(tensor(0, 2), 3);
  EXPECT_EQ(tensor(1, 0), 4);
  EXPECT_EQ(values_of(tensor), (std::vector<float>{1, 2, 3, 4, 5, 6}));
}

TEST_F(SafetensorsTest, WidensSixteenBitFloatsExactly) {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  const auto read = [&](const std::string& dtype, const std::vector<std::uint16_t>& bits) {
    return values_of(open(file_of(header_of(dtype, "[4]", "[0, 8]"), bytes_of(bits))).read<float, 1>("t"));
  };
  EXPECT_EQ(read("F16", {0x3c01, 0xfbff, 0x0001, 0x7c00}),
            (std::vector<float>{1 + 0x1p-10F, -65504, 0x1p-24F, infinity}));
  EXPECT_EQ(read("BF16", {0x3f81, 0xff00, 0x0080, 0x7f80}),
            (std::vector<float>{1 + 0x1p-7F, -0x1p127F, 0x1p-126F, infinity}));
}

TEST_F(SafetensorsTest, ReadsIntegersThatNoDoubleHolds) {
  const std::vector<std::int64_t> values = {-1, std::numeric_limits<std::int64_t>::max()};
  const auto file = open(file_of(header_of("I64", "[2]", "[0, 16]"), bytes_of(values)));
  EXPECT_EQ(values_of(file.read<std::int64_t, 1>("t")), values);
}

TEST_F(SafetensorsTest, ReadsScalarsAndEmptyTensors) {
  const auto scalar = open(file_of(header_of("F32", "[]", "[0, 4]"), bytes_of<float>({7}))).read<float, 0>("t");
  EXPECT_EQ(scalar(), 7);
  const auto empty = open(file_of(header_of("F16", "[0, 5]", "[0, 0]"))).read<float, 2>("t");
  EXPECT_EQ(empty.size(), 0);
  EXPECT_EQ(empty.dimension(1), 5);
}

TEST_F(SafetensorsTest, ListsTensorsApartFromMetadata) {
  const auto file = open(file_of(R"({"b": {"dtype": "F32", "shape": [1], "data_offsets": [0, 4]},
                                     "__metadata__": {"format": "pt"},
                                     "a": {"dtype": "BOOL", "shape": [1], "data_offsets": [4, 5]}}   )",
                                 bytes_of<float>({3}) + "x"));
  EXPECT_EQ(file.names(), (std::vector<std::string>{"a", "b"}));
  EXPECT_TRUE(file.contains("a"));
  EXPECT_FALSE(file.contains("__metadata__"));
  EXPECT_EQ(file.metadata("format"), "pt");
  EXPECT_EQ(values_of(file.read<float, 1>("b")), std::vector<float>{3});
  EXPECT_TRUE(fails([&] { file.read<float, 1>("a"); }, "tensor 'a' is BOOL"));
}

TEST_F(SafetensorsTest, NamesWhatARequestGetsWrong) {
  const auto file = open(file_of(header_of("F32", "[2]", "[0, 8]"), bytes_of<float>({1, 2})));
  EXPECT_TRUE(fails([&] { file.read<float, 1>("u"); }, "tensor 'u' is not in the file"));
  EXPECT_TRUE(fails([&] { file.read<float, 2>("t"); }, "has 1 axes, not 2"));
  EXPECT_TRUE(fails([&] { file.read<std::int64_t, 1>("t"); }, "is F32"));
  EXPECT_TRUE(fails([&] { file.metadata("model"); }, "has no 'model'"));
}

TEST_F(SafetensorsTest, RefusesAMissingFileAndAFolder) {
  EXPECT_TRUE(fails([&] { return Safetensors(path()); }, "cannot open"));
  std::filesystem::create_directory(path());
  EXPECT_TRUE(fails([&] { return Safetensors(path()); }, "cannot open"));
}

TEST_F(SafetensorsTest, RefusesAFileCutAtAnyByte) {
  const std::string whole = file_of(header_of("F32", "[2]", "[0, 8]"), bytes_of<float>({1, 2}));
  for (std::size_t size = 0; size < whole.size(); ++size) {
    EXPECT_TRUE(refuses(whole.substr(0, size), "truncated")) << size << " bytes";
  }
}

TEST_F(SafetensorsTest, NoticesAFileCutAfterOpening) {
  const auto file = open(file_of(header_of("F32", "[2]", "[0, 8]"), bytes_of<float>({1, 2})));
  std::filesystem::resize_file(path(), std::filesystem::file_size(path()) - 1);
  EXPECT_TRUE(fails([&] { file.read<float, 1>("t"); }, "cannot read 8 bytes"));
}

TEST_F(SafetensorsTest, RefusesForeignFiles) {
  for (const std::string& contents : {std::string("<!DOCTYPE html><title>Not found</title>"), std::string(64, '\xff'),
                                      std::string(64, '\0'), file_of("[1, 2]"), file_of("{\"t\": ")}) {
    EXPECT_TRUE(refuses(contents, "not a safetensors file"));
  }
}

TEST_F(SafetensorsTest, RefusesMalformedEntries) {
  EXPECT_TRUE(refuses(file_of(R"({"t": 3})"), "its dtype"));
  EXPECT_TRUE(refuses(file_of(R"({"t": {"dtype": 4}})"), "its dtype"));
  EXPECT_TRUE(refuses(file_of(R"({"t": {"dtype": "F32"}})"), "its shape"));
  EXPECT_TRUE(refuses(file_of(R"({"__metadata__": []})"), "not a JSON object"));
  EXPECT_TRUE(refuses(file_of(R"({"__metadata__": {"layer": 3}})"), "'layer' is not a string"));
  for (const char* shape : {"1", "[-1]", "[1.5]", "[[1]]", "[18446744073709551616]"}) {
    EXPECT_TRUE(refuses(file_of(header_of("F32", shape, "[0, 4]"), "1234"), "as its shape")) << shape;
  }
}

TEST_F(SafetensorsTest, RefusesOffsetsThatDoNotFit) {
  const auto with = [](const char* offsets) { return file_of(header_of("F32", "[1]", offsets), "12345678"); };
  for (const char* offsets : {"[4]", "[0, 4, 8]", "[4, 0]", "[-4, 0]"}) {
    EXPECT_TRUE(refuses(with(offsets), "its data_offsets")) << offsets;
  }
  EXPECT_TRUE(refuses(with("[5, 9]"), "ends at byte 9 of 8"));
  EXPECT_TRUE(refuses(with("[18446744073709551611, 18446744073709551615]"), "ends at byte"));
  EXPECT_TRUE(refuses(with("[0, 8]"), "has 8 bytes, but its shape and dtype need 4"));
  EXPECT_TRUE(refuses(with("[0, 3]"), "has 3 bytes"));
}

TEST_F(SafetensorsTest, RefusesShapesThatOverflow) {
  // Modulo 2^64, each of these takes zero bytes.
  for (const char* shape : {"[4294967296, 4294967296]", "[4611686018427387904]", "[0, 4294967296, 4294967296]"}) {
    EXPECT_TRUE(refuses(file_of(header_of("F32", shape, "[0, 0]")), "overflows")) << shape;
  }
}

TEST_F(SafetensorsTest, TensorsMustCoverTheDataOnce) {
  const auto with = [](const std::vector<std::pair<int, int>>& ranges) {
    return file_of(header_of_ranges(ranges), "12345678");
  };
  EXPECT_EQ(open(with({{4, 8}, {4, 4}, {0, 4}, {0, 0}, {8, 8}, {8, 8}})).names().size(), 6U);
  EXPECT_TRUE(refuses(with({{0, 5}, {4, 8}}), "tensor 'b' overlaps 'a'"));
  EXPECT_TRUE(refuses(with({{0, 8}, {0, 8}}), "overlaps"));
  EXPECT_TRUE(refuses(with({{0, 8}, {3, 3}}), "tensor 'b' overlaps 'a'"));
  EXPECT_TRUE(refuses(with({{0, 4}, {2, 4}, {6, 8}}), "overlaps")) << "the sizes add up";
  EXPECT_TRUE(refuses(with({{0, 3}, {5, 8}}), "tensor 'b' follows a hole of 2 bytes"));
  EXPECT_TRUE(refuses(with({{3, 8}}), "tensor 'a' follows a hole of 3 bytes"));
  EXPECT_TRUE(refuses(with({{0, 6}}), "2 trailing bytes"));
  EXPECT_TRUE(refuses(with({}), "8 trailing bytes"));
}

TEST_F(SafetensorsTest, RefusesAKeyThatComesTwice) {
  const std::string fields = R"("dtype": "U8", "shape": [0], "data_offsets": [0, 0])";
  EXPECT_TRUE(refuses(file_of(R"({"t": {)" + fields + R"(}, "\u0074": {)" + fields + "}}"), "tensor 't' comes twice"));
  EXPECT_TRUE(refuses(file_of(R"({"t": {"shape": [0], )" + fields + "}}"), "its shape twice"));
  EXPECT_TRUE(refuses(file_of(R"({"__metadata__": {}, "__metadata__": {}})"), "comes twice"));
  EXPECT_TRUE(refuses(file_of(R"({"__metadata__": {"a": "1", "a": "2"}})"), "'a' comes twice"));
}

TEST_F(SafetensorsTest, ChecksTheSizeOfTypesThatItCannotRead) {
  EXPECT_TRUE(open(file_of(header_of("F6_E2M3", "[4]", "[0, 3]"), "123")).contains("t"));
  EXPECT_TRUE(
      refuses(file_of(header_of("BOOL", "[3]", "[0, 2]"), "12"), "has 2 bytes, but its shape and dtype need 3"));
  EXPECT_TRUE(refuses(file_of(header_of("F4", "[3]", "[0, 2]"), "12"), "not whole bytes"));
  EXPECT_TRUE(refuses(file_of(header_of("F24", "[1]", "[0, 3]"), "123"), "unknown dtype 'F24'"));
}

TEST_F(SafetensorsTest, TheHeaderIsAnObjectAndThenOnlyWhiteSpace) {
  for (const std::string& header : {std::string(" {}"), std::string("\xEF\xBB\xBF{}"), std::string("{}\0x", 4)}) {
    EXPECT_TRUE(refuses(file_of(header), "not a safetensors file"));
  }
}

TEST_F(SafetensorsTest, KeepsTheWhiteSpaceOfStrings) {
  const auto file = open(file_of(R"({"__metadata__":  {"a": "x\"  y\\",  "b  c": "  "}})"));
  EXPECT_EQ(file.metadata("a"), "x\"  y\\");
  EXPECT_EQ(file.metadata("b  c"), "  ");
}

TEST(SafetensorsFromPython, ReadsWhatTheReferenceWriterWrote) {
  const Safetensors file(POSENC_SOURCE_DIR "/tests/reference/layers/whisper_encoder.safetensors");
  EXPECT_EQ(file.metadata("model"), "openai/whisper-tiny");
  EXPECT_EQ(file.shape("k"), (std::vector<Eigen::Index>{1, 1, 1500, 64}));
  const auto positions = values_of(file.read<std::int64_t, 1>("positions"));
  EXPECT_EQ(positions.front(), 0);
  EXPECT_EQ(positions.back(), 1499);
}

}  // namespace
