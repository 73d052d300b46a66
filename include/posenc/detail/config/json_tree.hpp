// A parsed config, in nine bytes for each value or key, besides the characters of its strings. A tree of nlohmann::json
// takes up to thirty times the memory of its text.
//
//   {"a": [1, 2], "b": null}   is the nodes   object  "a"  list  1  2  "b"  null
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace posenc::detail {

using JsonKind = nlohmann::json::value_t;

/// Filled in the order of the text, which must be under 4 GiB. Read it through a JsonValue.
class JsonTree {
 public:
  /// `bits` are those of a bool, a std::int64_t, a std::uint64_t or a double.
  void add_value(JsonKind kind, std::uint64_t bits) {
    if (!open_.empty()) ++spans_[open_.back()].length;
    add_node(kind, std::bit_cast<Span>(bits));
  }

  void add_string(std::string_view text) { add_value(JsonKind::string, std::bit_cast<std::uint64_t>(stored(text))); }

  void add_key(std::string_view name) {
    members_.push_back({open_.back(), node_count()});
    add_node(JsonKind::string, stored(name));
  }

  void open_container(JsonKind kind) {
    add_value(kind, 0);
    open_.push_back(node_count() - 1);
  }

  void close_container() {
    spans_[open_.back()].at = node_count();
    open_.pop_back();
    if (open_.empty()) index_members();
  }

  std::size_t depth() const { return open_.size(); }
  std::size_t places() const { return kinds_.size(); }

 private:
  friend class JsonValue;
  using Node = std::uint32_t;

  /// Where a string starts and its length; the node after a container and how many values it has; or a number's bits.
  struct Span {
    std::uint32_t at, length;
  };

  struct Member {
    Node object, key;
  };

  Node node_count() const { return static_cast<Node>(kinds_.size()); }

  void add_node(JsonKind kind, Span span) {
    kinds_.push_back(kind);
    spans_.push_back(span);
  }

  Span stored(std::string_view text) {
    const Span span{static_cast<std::uint32_t>(characters_.size()), static_cast<std::uint32_t>(text.size())};
    characters_.append(text);
    return span;
  }

  std::string_view text_of(Node node) const { return {characters_.data() + spans_[node].at, spans_[node].length}; }
  std::pair<Node, std::string_view> place_of(Member member) const { return {member.object, text_of(member.key)}; }

  /// Of two equal keys the later stays.
  void index_members() {
    std::sort(members_.begin(), members_.end(), [&](Member a, Member b) {
      const auto order = place_of(a) <=> place_of(b);
      return order == 0 ? a.key > b.key : order < 0;
    });
    const auto same = [&](Member a, Member b) { return place_of(a) == place_of(b); };
    members_.erase(std::unique(members_.begin(), members_.end(), same), members_.end());
  }

  std::deque<Member>::const_iterator first_member_from(Node object, std::string_view name) const {
    return std::partition_point(members_.begin(), members_.end(),
                                [&](Member member) { return place_of(member) < std::pair(object, name); });
  }

  // A deque grows without a second copy of itself.
  std::deque<JsonKind> kinds_;
  std::deque<Span> spans_;
  std::deque<Member> members_;
  std::string characters_;
  std::vector<Node> open_;
};

/// One value of a whole tree, which must outlive it. Test its kind before you ask for what only some kinds have.
class JsonValue {
 public:
  /// The outermost value.
  explicit JsonValue(const JsonTree& tree) : tree_(&tree) {}
  explicit JsonValue(const JsonTree&& tree) = delete;

  /// Its number among the tree's nodes.
  std::size_t place() const { return node_; }
  JsonKind kind() const { return tree_->kinds_[node_]; }
  bool is_container() const { return kind() == JsonKind::array || kind() == JsonKind::object; }

  /// A number or a bool; null for any other kind.
  nlohmann::json scalar() const {
    if (kind() == JsonKind::boolean) return std::bit_cast<std::uint64_t>(own_span()) != 0;
    if (kind() == JsonKind::number_unsigned) return std::bit_cast<std::uint64_t>(own_span());
    if (kind() == JsonKind::number_integer) return std::bit_cast<std::int64_t>(own_span());
    if (kind() == JsonKind::number_float) return std::bit_cast<double>(own_span());
    return nullptr;
  }

  std::string_view text() const { return tree_->text_of(node_); }

  /// The items of a list, or the different keys of an object.
  std::size_t length() const {
    if (kind() == JsonKind::array) return own_span().length;
    return static_cast<std::size_t>(tree_->first_member_from(node_ + 1, "") - tree_->first_member_from(node_, ""));
  }

  /// It walks over the earlier items.
  JsonValue item(std::size_t index) const {
    JsonValue found(*tree_, node_ + 1);
    for (; index > 0; --index) found = found.next_item();
    return found;
  }

  JsonValue next_item() const { return {*tree_, is_container() ? own_span().at : node_ + 1}; }

  /// In alphabetical order.
  std::string_view key(std::size_t index) const {
    return tree_->text_of(tree_->first_member_from(node_, "")[static_cast<std::ptrdiff_t>(index)].key);
  }

  JsonValue value_of_key(std::size_t index) const {
    return {*tree_, tree_->first_member_from(node_, "")[static_cast<std::ptrdiff_t>(index)].key + 1};
  }

  std::optional<JsonValue> member(std::string_view name) const {
    const auto found = tree_->first_member_from(node_, name);
    if (found == tree_->members_.end() || tree_->place_of(*found) != std::pair(node_, name)) return {};
    return JsonValue(*tree_, found->key + 1);
  }

 private:
  JsonValue(const JsonTree& tree, JsonTree::Node node) : tree_(&tree), node_(node) {}

  JsonTree::Span own_span() const { return tree_->spans_[node_]; }

  const JsonTree* tree_;
  JsonTree::Node node_ = 0;
};

/// Whether two values are equal throughout, with 1 equal to 1.0.
inline bool is_same(JsonValue a, JsonValue b) {
  if (a.scalar().is_number() && b.scalar().is_number()) return a.scalar() == b.scalar();
  if (a.kind() != b.kind()) return false;
  if (!a.is_container()) return a.kind() == JsonKind::string ? a.text() == b.text() : a.scalar() == b.scalar();
  const std::size_t count = a.length();
  if (count != b.length()) return false;
  if (a.kind() == JsonKind::object) {
    for (std::size_t i = 0; i < count; ++i) {
      if (a.key(i) != b.key(i) || !is_same(a.value_of_key(i), b.value_of_key(i))) return false;
    }
    return true;
  }
  for (std::size_t i = 0; i < count; ++i) {
    a = i == 0 ? a.item(0) : a.next_item();
    b = i == 0 ? b.item(0) : b.next_item();
    if (!is_same(a, b)) return false;
  }
  return true;
}

}  // namespace posenc::detail
