// What reading and copying a config take from the heap. This file replaces operator new, so it is a program of its own.
#include <gtest/gtest.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <functional>
#include <new>
#include <optional>
#include <posenc/hf.hpp>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "examples/support/transformer/checkpoint.hpp"

namespace {

// Each block starts with its size, in a header that keeps any alignment in use. The tests run on one thread.
constexpr std::size_t header_bytes = 64;
std::size_t held_bytes = 0, peak_bytes = 0;
std::optional<int> allocations_left;

// A large block ends in a mark, which shows on its release whether it was filled.
constexpr std::size_t large_bytes = 1 << 20;
constexpr std::uint32_t mark = 0xFFFFFFFF;
int large_blocks_filled = 0;

std::byte* mark_of(void* block, std::size_t bytes) {
  return static_cast<std::byte*>(block) + header_bytes + bytes - sizeof mark;
}

[[gnu::noinline]] void* allocate(std::size_t bytes) {
  if (allocations_left && (*allocations_left)-- == 0) throw std::bad_alloc();
  void* const block = std::aligned_alloc(header_bytes, (bytes / header_bytes + 2) * header_bytes);
  if (block == nullptr) std::abort();
  *static_cast<std::size_t*>(block) = bytes;
  if (bytes >= large_bytes) std::memcpy(mark_of(block, bytes), &mark, sizeof mark);
  peak_bytes = std::max(peak_bytes, held_bytes += bytes);
  return static_cast<std::byte*>(block) + header_bytes;
}

[[gnu::noinline]] void release(void* memory) {
  if (memory == nullptr) return;
  void* const block = static_cast<std::byte*>(memory) - header_bytes;
  const std::size_t bytes = *static_cast<std::size_t*>(block);
  if (bytes >= large_bytes && std::memcmp(mark_of(block, bytes), &mark, sizeof mark) != 0) ++large_blocks_filled;
  held_bytes -= bytes;
  std::free(block);
}

}  // namespace

// The array forms are here because a sanitizer's own would bypass the count.
void* operator new(std::size_t bytes) { return allocate(bytes); }
void* operator new[](std::size_t bytes) { return allocate(bytes); }
void* operator new(std::size_t bytes, const std::nothrow_t&) noexcept { return allocate(bytes); }
void* operator new(std::size_t bytes, std::align_val_t) { return allocate(bytes); }
void operator delete(void* memory) noexcept { release(memory); }
void operator delete[](void* memory) noexcept { release(memory); }
void operator delete(void* memory, std::size_t) noexcept { release(memory); }
void operator delete[](void* memory, std::size_t) noexcept { release(memory); }
void operator delete(void* memory, std::align_val_t) noexcept { release(memory); }
void operator delete(void* memory, std::size_t, std::align_val_t) noexcept { release(memory); }

namespace posenc::test {
namespace {

constexpr std::size_t padding_bytes = 62'500;

std::string repeated(const std::string& piece) {
  std::string text;
  while (text.size() < padding_bytes) text += piece;
  return text;
}

/// Members of an object that mean nothing to any reader, each with its comma.
std::vector<std::string> paddings() {
  std::string keys;
  for (int key = 0; keys.size() < padding_bytes; ++key) keys.append("\"").append(std::to_string(key)).append("\":{},");
  std::vector<std::string> all = {repeated("\n"), repeated(" "), repeated("\r\n\t"), R"("pad":{)" + keys + R"("":0},)",
                                  R"("pad":")" + repeated("x") + "\","};
  for (const char* item : {"0,", "{},", "[],", "\"\",", "[[0]],", "null\n,\n", R"({"":0},)"}) {
    all.push_back(R"("pad":[)" + repeated(item) + "0],");
  }
  return all;
}

/// `read` must take a small multiple of `text`, and raise an error only if the text is not `valid`.
void expect_little_memory(const std::string& text, bool valid, const std::function<void()>& read) {
  SCOPED_TRACE(testing::PrintToString(text.substr(0, 80)));
  const std::size_t before = peak_bytes = held_bytes;
  if (valid) {
    EXPECT_NO_THROW(read());
  } else {
    EXPECT_THROW(read(), std::exception);
  }
  EXPECT_LE(peak_bytes - before, 10 * text.size());
}

TEST(PaddedJson, AConfigTakesASmallMultipleOfItsSize) {
  const auto expect = [](const std::string& text, bool valid) {
    expect_little_memory(text, valid, [&] { EXPECT_EQ(hf::Config::parse(text).layers(), 3); });
  };
  const std::string start = R"({"model_type":"llama",)";
  for (const std::string& padding : paddings()) {
    expect(start + padding + R"("num_hidden_layers":3})", true);
    expect(start + padding, false);
  }
  expect(start + R"("pad":[)" + repeated("NaN,") + R"(0],"num_hidden_layers":3})", true);
  expect(start + R"("num_hidden_layers":")" + repeated("\u00e9") + "\"}", false);
  expect(start + R"("pad":")" + repeated("x"), false);
}

class PaddedCheckpoint : public testing::Test {
 protected:
  PaddedCheckpoint() {
    std::filesystem::create_directory(folder_);
    write("config.json", "{}");
    write("shard.safetensors", safetensors_with("{}"));
    write("model.safetensors.index.json", "{" + weight_map_ + "}");
  }
  ~PaddedCheckpoint() override { std::filesystem::remove_all(folder_); }

  void write(const std::string& name, const std::string& text) const {
    std::ofstream(folder_ / name, std::ios::binary) << text;
  }

  static std::string safetensors_with(const std::string& header) {
    const std::uint64_t length = header.size();
    return std::string(reinterpret_cast<const char*>(&length), sizeof length) + header;
  }

  void expect_file(const std::string& name, const std::string& text, bool valid) const {
    write(name, text);
    expect_little_memory(text, valid, [&] { examples::Checkpoint(folder_).end_tokens(); });
  }

  void expect_padded_json(const std::string& name) const {
    for (const std::string& padding : paddings()) {
      const std::string start = std::string("{").append(padding);
      expect_file(name, start, false);
      expect_file(name, start + weight_map_ + "}", true);
    }
  }

  const std::string weight_map_ = R"("weight_map":{"t":"shard.safetensors"})";
  const std::filesystem::path folder_ =
      std::filesystem::temp_directory_path() / ("posenc_padded_" + std::to_string(std::random_device()()));
};

TEST_F(PaddedCheckpoint, ItsConfig) { expect_padded_json("config.json"); }
TEST_F(PaddedCheckpoint, ItsGenerationConfig) { expect_padded_json("generation_config.json"); }
TEST_F(PaddedCheckpoint, ItsIndex) { expect_padded_json("model.safetensors.index.json"); }

TEST_F(PaddedCheckpoint, ItsSafetensorsHeader) {
  for (const std::string& padding : paddings()) {
    const std::string start = R"({"t":{)" + padding;
    expect_file("model.safetensors", safetensors_with(start), false);
    expect_file("model.safetensors", safetensors_with(start + R"("dtype":"U8","shape":[0],"data_offsets":[0,0]}})"),
                true);
  }
  expect_file("model.safetensors", safetensors_with(R"({"t":{"shape":[)" + repeated("1,") + "1]}}"), false);
}

TEST(LargeTables, AreFilledOnlyWhenTheirWeightsAreUsed) {
  for (const char* text : {R"({"model_type":"gpt_bigcode","n_embd":512,"n_head":4,"n_layer":5,"n_positions":512})",
                           R"({"model_type":"t5","num_heads":4096,"relative_attention_num_buckets":64})"}) {
    const hf::Config config = hf::Config::parse(text);
    large_blocks_filled = 0;
    for (Index index = 0; index < config.layers(hf::Stack::decoder); ++index) {
      EXPECT_TRUE(config.layer(index, hf::Stack::decoder).encoding.at_length(8).limits().whole_positions);
    }
    EXPECT_EQ(large_blocks_filled, 0) << text;
    EXPECT_NE(config.layer(0, hf::Stack::decoder).encoding.weights()(0, 0), 0);
    EXPECT_EQ(large_blocks_filled, 1) << text;
  }
}

const char* const two_stacks = R"({"model_type":"t5","num_layers":5,"num_decoder_layers":7})";
const char* const one_stack = R"({"model_type":"gpt2","n_layer":3,"n_head":2,"n_embd":8,"n_positions":4})";

/// Fails each allocation of `target = source` in turn, until it has none left to fail.
template <class Value, class Check>
void fail_each_allocation_of_assignment(Value& target, const Value& source, const Check& expect_unchanged) {
  for (int allowed = 0;; ++allowed) {
    allocations_left = allowed;
    try {
      target = source;
      allocations_left.reset();
      return;
    } catch (const std::bad_alloc&) {
      allocations_left.reset();
      expect_unchanged();
    }
  }
}

TEST(FailedAssignment, LeavesAConfigAsItWas) {
  hf::Config config = hf::Config::parse(one_stack);
  fail_each_allocation_of_assignment(config, hf::Config::parse(two_stacks), [&] {
    EXPECT_EQ(config.model_type(), "gpt2");
    EXPECT_EQ(config.layers(), 3);
  });
  EXPECT_EQ(config.layers(hf::Stack::decoder), 7);
}

TEST(FailedAssignment, LeavesALayerAsItWas) {
  hf::Layer<float> layer = hf::Config::parse(one_stack).layer(0);
  fail_each_allocation_of_assignment(layer, hf::Config::parse(two_stacks).layer(0, hf::Stack::encoder), [&] {
    EXPECT_EQ(layer.heads, 2);
    EXPECT_NE(layer.encoding.get_if<Learnable<float>>(), nullptr);
  });
  EXPECT_NE(layer.encoding.get_if<T5Bias<float>>(), nullptr);
}

TEST(MovedFrom, AConfigStaysAsItWas) {
  hf::Config config = hf::Config::parse(one_stack);
  // NOLINTBEGIN(bugprone-use-after-move,performance-move-const-arg)
  hf::Config other = std::move(config);
  EXPECT_EQ(config.layers(), 3);
  other = std::move(config);
  EXPECT_EQ(config.model_type(), "gpt2");
  EXPECT_EQ(config.layer(2).heads, 2);
  // NOLINTEND(bugprone-use-after-move,performance-move-const-arg)
}

}  // namespace
}  // namespace posenc::test
