// Compiled twice, for baseline x86-64 and for AVX2, into one program. Each side makes objects that either side uses.
// With an argument the program keeps to the side of that name, as an engine does once it has looked at the CPU.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <limits>
#include <posenc/posenc.hpp>
#include <string_view>
#include <vector>

using posenc::Index;

struct Objects {
  posenc::Rope<float> rope;
  posenc::AnyEncoding<float> any;
  posenc::KvCache<Eigen::half> cache;
  posenc::MultiHeadAttention<float> layer;
};

struct Side {
  std::string_view name;
  Objects (*make)();
  std::vector<float> (*use)(Objects);
};

extern const Side baseline, wide;

namespace {

constexpr Index heads = 2, tokens = 70, head_dim = 22, d_model = heads * head_dim, size = tokens * d_model;

posenc::View<float, 4> as_heads(float* data) { return {data, {1, heads, tokens, head_dim}}; }
posenc::View<float, 3> as_rows(float* data) { return {data, {1, tokens, d_model}}; }

std::vector<float> input() {
  std::vector<float> x;
  for (Index i = 0; i < size; ++i) x.push_back(static_cast<float>(i * i % 61 - 30) / 32);
  return x;
}

Objects make() {
  const posenc::Rope<float> rope({.head_dim = head_dim, .layout = posenc::PairLayout::interleaved});
  const posenc::Chain<float> chain(posenc::make_encoding({.type = "sinusoidal", .d_model = d_model}),
                                   posenc::Chain<float>(rope, posenc::T5Bias<float>({.heads = heads})));
  Objects objects{rope, chain, posenc::KvCache<Eigen::half>({.kv_heads = heads, .head_dim = head_dim, .capacity = 150}),
                  posenc::MultiHeadAttention<float>({.d_model = d_model, .heads = heads})};
  std::vector<float> x = input();
  objects.cache.append(posenc::NoPE<float>(), as_heads(x.data()), as_heads(x.data()));
  return objects;
}

/// Every call's result, one after another. The objects are destroyed on this side.
std::vector<float> use(Objects objects) {
  std::vector<float> results, x = input(), out = x, d_x = x;
  const auto keep = [&](const std::vector<float>& result) {
    results.insert(results.end(), result.begin(), result.end());
  };
  const posenc::AnyEncoding<float> copy = objects.any.at_length(tokens);
  const posenc::View<float, 4> q = as_heads(x.data()), result = as_heads(out.data());

  posenc::encode_embeddings(copy, as_rows(out.data()));
  posenc::encode_keys(objects.rope, result, posenc::Positions::from(1 << 20));
  keep(out);
  posenc::attention(copy, q, q, q, result, {.causal = true});
  keep(out);
  posenc::reference_attention(copy, q, q, q, result, {.softcap = 5});
  keep(out);
  // The keys are not turned, so that rounding them to half is exact and cannot differ between the sides.
  objects.cache.append(posenc::NoPE<float>(), q, q);
  posenc::attention(posenc::NoPE<float>(), q, objects.cache, result);
  keep(out);
  objects.layer.forward(objects.rope, as_rows(x.data()), as_rows(out.data()));
  keep(out);
  objects.layer.backward(copy, as_rows(x.data()), as_rows(out.data()), {.x = as_rows(d_x.data())}, {});
  keep(d_x);
  return results;
}

}  // namespace

#if defined(POSENC_SIDE_WIDE)

const Side wide = {"wide", make, use};

#else

const Side baseline = {"baseline", make, use};

namespace {

/// The sides round differently, in sums of at most 2 x tokens terms that are about as large as 1 or the result.
bool agree(float a, float b) {
  return std::abs(a - b) <= 2 * tokens * std::numeric_limits<float>::epsilon() * std::max(1.0F, std::abs(b));
}

}  // namespace

int main(int count, char** arguments) {
  std::vector<Side> sides = {baseline, wide};
  if (count > 1) std::erase_if(sides, [&](const Side& side) { return side.name != arguments[1]; });
  const std::vector<float> expected = sides.at(0).use(sides.at(0).make());
  for (const Side& maker : sides) {
    for (const Side& user : sides) {
      const std::vector<float> actual = user.use(maker.make());
      if (std::equal(actual.begin(), actual.end(), expected.begin(), expected.end(), agree)) continue;
      std::printf("The %s side is wrong on the %s side's objects.\n", user.name.data(), maker.name.data());
      return EXIT_FAILURE;
    }
  }
  return EXIT_SUCCESS;
}

#endif
