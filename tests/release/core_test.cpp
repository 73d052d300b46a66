// The types and the calls of core/ as 0.1.0 declared them. This file has passed when it compiles.
#include <array>
#include <concepts>
#include <cstddef>
#include <functional>
#include <posenc/posenc.hpp>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <vector>

namespace posenc::released {
namespace {

static_assert(std::same_as<Index, std::ptrdiff_t>);

static_assert(std::derived_from<Error, std::invalid_argument>);
static_assert(std::constructible_from<Error, const char*> && std::constructible_from<Error, std::string>);

static_assert(std::same_as<std::underlying_type_t<Stages>, unsigned>);
static_assert(Stages::none == Stages{0} && Stages::embedding == Stages{1} && Stages::query == Stages{2} &&
              Stages::key == Stages{4} && Stages::score == Stages{8});
static_assert((Stages::query | Stages::score) == Stages{10});
static_assert(has(Stages{6}, Stages::key) && has(Stages{6}, Stages{12}) && !has(Stages{6}, Stages::score));

// posenc.hpp gives Eigen's Tensor too.
using Grid = Eigen::Tensor<float, 2, Eigen::RowMajor>;

template <class T>
concept ViewMembers = requires(View<T, 2> own, const View<T, 2> view, T* data, std::array<Index, 2> two, Index i) {
  View<T, 2>(data, {1, i});
  View<T, 2>(data, {1, i}, {i, 1});
  View<T, 2>(data, two, two);
  own = {data, {1, i}};
  { view.data() } -> std::same_as<T*>;
  { view.extent(0) } -> std::same_as<Index>;
  { view.stride(0) } -> std::same_as<Index>;
  { view(0, i) } -> std::same_as<T&>;
  { view.slice(0, i, i) } -> std::same_as<View<T, 2>>;
  { view.transpose(0, 1) } -> std::same_as<View<T, 2>>;
  requires std::semiregular<View<T, 2>> && std::convertible_to<View<T, 2>, View<const T, 2>>;
};
static_assert(ViewMembers<float> && ViewMembers<const bool> && ViewMembers<Eigen::half>);
static_assert(std::convertible_to<Grid&, View<float, 2>> && std::convertible_to<Grid, View<const float, 2>> &&
              std::convertible_to<Eigen::TensorMap<Grid>, View<float, 2>>);
static_assert(requires(Grid grid, const Grid constant) {
  { View(grid) } -> std::same_as<View<float, 2>>;
  { View(constant) } -> std::same_as<View<const float, 2>>;
});

static_assert(std::semiregular<Positions>);
static_assert(requires(std::vector<int> ids, std::vector<std::vector<double>> rows, Grid grid, View<int, 3> view) {
  { Positions::from(1) } -> std::same_as<Positions>;
  { Positions::from(0.5) } -> std::same_as<Positions>;
  { Positions::of(ids) } -> std::same_as<Positions>;
  { Positions::of(rows) } -> std::same_as<Positions>;
  { Positions::of(grid) } -> std::same_as<Positions>;
  { Positions::of(view) } -> std::same_as<Positions>;
  { Positions::of({1, 2}) } -> std::same_as<Positions>;
  { Positions::of({{1, 2}, {3, 4}}) } -> std::same_as<Positions>;
  { Positions::of({{{1, 2}, {3, 4}}, {{5, 6}, {7, 8}}}) } -> std::same_as<Positions>;
});

static_assert(requires(const Tokens& tokens, Index i) {
  { tokens.position(i) } -> std::same_as<double>;
  { tokens.position(i, i) } -> std::same_as<double>;
  { tokens.consecutive() } -> std::same_as<bool>;
});

struct Pool {
  void Schedule(std::function<void()> /*job*/) {}
  int NumThreads() const { return 1; }
};
static_assert(std::semiregular<Threads> && std::convertible_to<Pool&, Threads>);

// A user's encoding with no more than the release asked for.
template <class T>
struct Forward {
  using Scalar = T;
  static constexpr Stages stages = Stages::embedding | Stages::query | Stages::key | Stages::score;
  Limits limits() const { return {}; }
  void encode_embeddings(View<T, 3> /*x*/, const Tokens& /*tokens*/) const {}
  void encode_queries(View<T, 3> /*q*/, const Tokens& /*tokens*/) const {}
  void encode_keys(View<T, 3> /*k*/, const Tokens& /*tokens*/) const {}
  T bias(Index /*head*/, double /*distance*/) const { return 0; }
};

template <class T>
struct Trainable : Forward<T> {
  View<const T, 2> weights() const { return {}; }
  void encode_embeddings_backward(View<T, 3> /*d_x*/, const Tokens& /*tokens*/, View<T, 2> /*d_weights*/) const {}
  void encode_queries_backward(View<T, 3> /*d_q*/, const Tokens& /*tokens*/) const {}
  void encode_keys_backward(View<T, 3> /*d_k*/, const Tokens& /*tokens*/) const {}
  void bias_backward(Index /*head*/, double /*distance*/, T /*d_score*/, View<T, 2> /*d_weights*/) const {}
};

static_assert(PositionalEncoding<Forward<float>> && PositionalEncoding<Forward<double>> && !PositionalEncoding<Pool>);
static_assert(DifferentiableEncoding<Trainable<float>> && DifferentiableEncoding<Trainable<double>> &&
              !DifferentiableEncoding<Forward<float>>);

template <class Rows, class Heads>
concept StageCalls =
    requires(const Trainable<float> e, Rows x, Heads heads, View<float, 2> d_weights, const Positions at, Pool pool) {
      { posenc::stages_of(e) } -> std::same_as<Stages>;
      posenc::encode_embeddings(e, x);
      posenc::encode_embeddings(e, x, at);
      posenc::encode_embeddings(e, x, {}, pool);
      posenc::encode_queries(e, heads);
      posenc::encode_queries(e, heads, at);
      posenc::encode_queries(e, heads, {}, pool);
      posenc::encode_keys(e, heads);
      posenc::encode_keys(e, heads, at);
      posenc::encode_keys(e, heads, {}, pool);
      posenc::add_bias(e, heads, at, {});
      posenc::encode_embeddings_backward(e, x, d_weights);
      posenc::encode_embeddings_backward(e, x, {}, at);
      posenc::encode_embeddings_backward(e, x, d_weights, {}, pool);
      posenc::encode_queries_backward(e, heads);
      posenc::encode_queries_backward(e, heads, at);
      posenc::encode_queries_backward(e, heads, {}, pool);
      posenc::encode_keys_backward(e, heads);
      posenc::encode_keys_backward(e, heads, at);
      posenc::encode_keys_backward(e, heads, {}, pool);
      posenc::add_bias_backward(e, heads, d_weights, at, {});
    };
static_assert(StageCalls<View<float, 3>, View<Eigen::bfloat16, 4>>);
static_assert(StageCalls<Eigen::Tensor<double, 3, Eigen::RowMajor>, Eigen::Tensor<float, 4, Eigen::RowMajor>>);

}  // namespace
}  // namespace posenc::released
