// The table of docs/gguf.md against the rows.
#include <gtest/gtest.h>

#include <set>

#include "draft.hpp"

namespace posenc::test {
namespace {

TEST(GgufManual, ListsEachArchitectureUnderItsScheme) {
  using detail::gguf_reader::Scheme;
  const std::map<Scheme, std::string> titles = {{Scheme::interleaved, "RoPE, interleaved"},
                                                {Scheme::half_split, "RoPE, half-split"},
                                                {Scheme::none, "None"},
                                                {Scheme::alibi, "ALiBi"},
                                                {Scheme::stated_alibi, "ALiBi"},
                                                {Scheme::learned, "Learned table"},
                                                {Scheme::buckets, "T5 bias"},
                                                {Scheme::recurrent, "No attention"}};
  std::map<std::string, std::set<std::string_view>> groups;
  std::set<std::string_view> all;
  for (const auto& row : detail::gguf_reader::architectures) {
    using detail::gguf_reader::Sections;
    const bool on_axes = row.sections == Sections::blocks || row.sections == Sections::alternating;
    groups[on_axes ? "M-RoPE, half-split" : titles.at(row.scheme)].insert(row.name);
    all.insert(row.name);
  }
  std::string table = "There are " + std::to_string(all.size()) + ".\n\n| positions | architectures |\n|---|---|\n";
  for (const auto& [title, names] : groups) {
    table += "| " + title + " |";
    for (const std::string_view name : names) table.append(name == *names.begin() ? " `" : ", `").append(name) += '`';
    table += " |\n";
  }
  EXPECT_NE(bytes_in(POSENC_SOURCE_DIR "/docs/gguf.md").find(table + "\n"), std::string::npos) << table;
}

}  // namespace
}  // namespace posenc::test
