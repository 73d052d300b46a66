// The container: versions, shards, limits, and files that are something else.
#include <gtest/gtest.h>

#include "draft.hpp"
#include "recorded.hpp"
#include "support/expect_error.hpp"

namespace posenc::test {
namespace {

std::vector<double> frequencies_at(const gguf::Config& config, Index length) {
  return config.layer<double>(0).encoding.at_length(length).get_if<Rope<double>>()->frequencies();
}

std::string shard_name(int number) { return "split-0000" + std::to_string(number) + "-of-00003.gguf"; }
std::string shard_bytes(int number) { return bytes_in(gguf_folder / "containers" / shard_name(number)); }
std::string with_key(const std::string& value) { return Draft{.keys = {{"other", value}}}.bytes(); }

TEST(GgufFile, Version2IsReadAsVersion3) {
  std::string bytes = bytes_in(gguf_model("llama.factors"));
  bytes[4] = 2;
  EXPECT_EQ(frequencies_at(load_bytes(bytes), 1), frequencies_at(gguf::Config::load(gguf_model("llama.factors")), 1));
}

TEST(GgufFile, AnyShardGivesTheWholeModel) {
  const auto whole = gguf::Config::load(gguf_model("phi3.long"));
  for (const int number : {1, 2, 3}) {
    const auto split = gguf::Config::load(gguf_folder / "containers" / shard_name(number));
    for (const Index length : {256, 257}) EXPECT_EQ(frequencies_at(split, length), frequencies_at(whole, length));
  }
  EXPECT_NE(frequencies_at(whole, 256), frequencies_at(whole, 257));
}

TEST(GgufFile, AMissingOrMisplacedShardIsNamed) {
  const ScratchFolder folder;
  const auto first = folder.write(shard_name(1), shard_bytes(1));
  folder.write(shard_name(2), shard_bytes(2));
  POSENC_EXPECT_ERROR(gguf::Config::load(first), "cannot read", "split-00003-of-00003.gguf");
  folder.write(shard_name(3), shard_bytes(2));
  POSENC_EXPECT_ERROR(gguf::Config::load(first), "-00003-of-00003.gguf", "got shard 2 of 3");
  POSENC_EXPECT_ERROR(load_bytes(shard_bytes(2)), "shard 2 of 3 must end in \"-00002-of-00003.gguf\"");

  Draft last = {.keys = {{"split.no", u32(2)}, {"split.count", u32(3)}}};
  folder.write(shard_name(3), last.bytes());
  POSENC_EXPECT_ERROR(gguf::Config::load(first), "split.tensors.count must be the 1 that the shards have, got 2");
  last.tensors = {{"rope_factors_short.weight", {1}}};
  folder.write(shard_name(3), last.bytes());
  POSENC_EXPECT_ERROR(gguf::Config::load(first), "two shards have the tensor \"rope_factors_short.weight\"");
}

TEST(GgufFile, AMergedFileCountsNoShards) {
  EXPECT_EQ((Draft{.keys = {{"split.no", u32(0)}, {"split.count", u32(0)}}}.load().layers()), 4);
}

TEST(GgufFile, FactorsAreFoundAtTheStatedAlignment) {
  Draft draft = {.keys = {{"general.alignment", u32(4096)}},
                 .tensors = {{"first", {9, 9}}, {"rope_freqs.weight", {2, 1, 1, 1e30F}}},
                 .alignment = 4096};
  const std::vector<double> frequencies = frequencies_at(draft.load(), 1);
  EXPECT_EQ(frequencies.front(), 0.5);
  EXPECT_EQ(frequencies.back(), 0);
  draft.keys["general.alignment"] = u32(48);
  POSENC_EXPECT_ERROR(draft.load(), "general.alignment that is a power of two");
}

TEST(GgufFile, ACountMayHaveAnyWholeType) {
  for (const auto& [type, width] :
       std::map<std::uint32_t, int>{{0, 1}, {1, 1}, {2, 2}, {3, 2}, {5, 4}, {10, 8}, {11, 8}}) {
    EXPECT_EQ((Draft{.keys = {{".block_count", typed(type, little_endian(7, width))}}}.load().layers()), 7);
  }
  POSENC_EXPECT_ERROR((Draft{.keys = {{".block_count", typed(1, "\xfe")}}}.load()), "got -2");
}

TEST(GgufFile, LongAndNestedValuesArePassedOver) {
  const Draft draft = {
      .keys = {{".a", str(std::string(5000, 'x'))},
               {".ab", u32s(std::vector<std::uint32_t>(5000))},
               {".ac", list_start(9, 2) + u32s({1, 2}).substr(4) + list_start(8, 1).substr(4) + with_length("token")}}};
  EXPECT_EQ(draft.load().layer(3).head_dim, 8);
}

TEST(GgufFile, WhatIsNotAModelIsCalledByItsName) {
  const ScratchFolder folder;
  POSENC_EXPECT_ERROR(gguf::Config::load(folder.path), "gguf::Config::load", "got the folder");
  POSENC_EXPECT_ERROR(gguf::Config::load(folder.path / "none.gguf"), "cannot read", "none.gguf");
  POSENC_EXPECT_ERROR(gguf::Config::load(gguf_folder / "containers/big-endian.gguf"), "is big-endian");
  POSENC_EXPECT_ERROR(load_bytes(""), "is empty");
  POSENC_EXPECT_ERROR(load_bytes("version https://git-lfs.github.com/spec/v1\n"), "git-lfs pointer");
  POSENC_EXPECT_ERROR(load_bytes("{\"model_type\": \"llama\"}"), "hf::Config");
  POSENC_EXPECT_ERROR(load_bytes("tjgg...."), "before GGUF");
  POSENC_EXPECT_ERROR(load_bytes("PK\3\4"), "not a GGUF file", "\"PK??\"");
  POSENC_EXPECT_ERROR(load_bytes("GGUF" + little_endian(1, 4)), "version 2 or 3, got 1");
  POSENC_EXPECT_ERROR(load_bytes("GGUF" + little_endian(4, 4)), "version 2 or 3, got 4");
  POSENC_EXPECT_ERROR((Draft{.keys = {{"general.type", str("adapter")}}}.load()), "LoRA");
  POSENC_EXPECT_ERROR((Draft{.keys = {{"general.type", str("imatrix")}}}.load()), "importance matrix");
  POSENC_EXPECT_ERROR(Draft{"clip"}.load(), "mmproj");
  POSENC_EXPECT_ERROR(Draft{"llama9"}.load(), "general.architecture", "\"llama9\"");
}

TEST(GgufFile, EveryCutIsRefused) {
  const std::string bytes = Draft{.tensors = {{"rope_freqs.weight", {1, 2, 3, 4}}, {"output.weight", {1, 2}}}}.bytes();
  EXPECT_EQ(load_bytes(bytes).layers(), 4);
  for (std::size_t size = 4; size < bytes.size(); ++size) {
    POSENC_EXPECT_ERROR(load_bytes(bytes.substr(0, size)), "is cut short");
  }
}

TEST(GgufFile, AQuantisedTensorNeedsItsBlocks) {
  constexpr std::uint32_t q4_k = 12;  // 144 bytes for 256 weights
  EXPECT_EQ((Draft{.tensors = {{"w", std::vector<float>(72), {256, 2}, q4_k}}}.load().layers()), 4);
  POSENC_EXPECT_ERROR((Draft{.tensors = {{"w", std::vector<float>(71), {256, 2}, q4_k}}}.load()), "\"w\" needs 288");
  EXPECT_EQ((Draft{.tensors = {{"of a later type", std::vector<float>(16), {256, 2}, 200}}}.load().layers()), 4);
}

TEST(GgufFile, LimitsAreNamed) {
  constexpr std::uint64_t huge = ~std::uint64_t{0};
  const std::string start = "GGUF" + little_endian(3, 4), none = little_endian(0);
  POSENC_EXPECT_ERROR(load_bytes(start + little_endian(huge) + none), "at most 65536 tensors");
  POSENC_EXPECT_ERROR(load_bytes(start + none + little_endian(4097)), "at most 4096 keys");
  POSENC_EXPECT_ERROR(load_bytes(start + none + little_endian(1) + little_endian(huge)), "at most 1024 bytes");
  const std::string key = with_length("a") + u32(1);
  POSENC_EXPECT_ERROR(load_bytes(start + none + little_endian(2) + key + key), "the key \"a\" twice");
  POSENC_EXPECT_ERROR(load_bytes(with_key(typed(13, ""))), "unknown type 13 in \"other\"");
  POSENC_EXPECT_ERROR(load_bytes(with_key(typed(8, little_endian(huge)))), "is cut short");
  POSENC_EXPECT_ERROR(load_bytes(with_key(list_start(10, huge / 8 + 2))), "items of \"other\"");
  std::string nested = list_start(9, 1);
  for (int depth = 0; depth < 1000; ++depth) nested += list_start(9, 1).substr(4);
  POSENC_EXPECT_ERROR(load_bytes(with_key(nested)), "at most 8 deep");
  POSENC_EXPECT_ERROR((Draft{.tensors = {{"w", {}, {1, 1, 1, 1, 1}}}}.load()), "at most 4 axes");
  POSENC_EXPECT_ERROR((Draft{.tensors = {{"w", {}, {1ULL << 32, 1ULL << 32}}}}.load()), "at most 2^56 elements");
  POSENC_EXPECT_ERROR((Draft{.tensors = {{"w", {1}}, {"w", {1}}}}.load()), "the tensor \"w\" twice");

  const ScratchFolder folder;
  const auto path = folder.write("many.gguf", with_key(list_start(8, (1 << 22) + 1)));
  std::filesystem::resize_file(path, 1 << 26);
  POSENC_EXPECT_ERROR(gguf::Config::load(path), "at most 4194304 strings");
  folder.write("many.gguf", with_key(list_start(0, 1 << 27)));
  std::filesystem::resize_file(path, 1 << 28);
  POSENC_EXPECT_ERROR(gguf::Config::load(path), "a header of at most 128 MiB");
}

}  // namespace
}  // namespace posenc::test
