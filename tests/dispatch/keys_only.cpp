// An engine that takes only RoPE from posenc.
#include <posenc/posenc.hpp>

void turn_keys(const posenc::Rope<float>& rope, posenc::View<float, 4> k) { posenc::encode_keys(rope, k); }
