// The kernel that turns queries and keys.
//
// A thread takes two packs of one token, at the same channels in each of a few heads, which share its cos and sin.
// Wide packs lie half of the turned channels apart in either layout, so that neighbours touch neighbouring memory.
// With packs of four, the first of two threads holds the capitals:
//
//   half_split     A B C D e f g h A B C D e f g h
//   interleaved    A A B B c c d d E E F F g g h h
//
// Where rows are not aligned for that, a pack is one element and a thread has one pair. The bits are the same.
#pragma once

#include "../../cuda/pieces.cuh"
#include "rows.cuh"
#include "token_positions.cuh"

namespace posenc::detail::gpu {

/// q and k have the same batch and tokens. k may have no heads.
template <class T>
struct Turning {
  cuda::RopeView rope;
  TokenPositions positions;
  Strided<T> q, k;
};

template <class T, int Width, bool Interleaved>
struct TurnPairs : Turning<T> {
  using Turning<T>::rope, Turning<T>::positions, Turning<T>::q, Turning<T>::k;
  static constexpr int heads_per_thread = 4;
  static constexpr bool adjacent = Interleaved && Width == 1;

  Index lanes = rope.pairs() / Width;  // threads for each head
  Index q_groups = divide_up(q.heads, heads_per_thread), groups = q_groups + divide_up(k.heads, heads_per_thread);

  Index threads() const { return lanes * q.tokens * groups * q.batch; }

  __host__ __device__ void operator()(Index thread) const {
    const auto lane = static_cast<int>(take_index(thread, lanes));
    const Index token = take_index(thread, q.tokens), group = take_index(thread, groups), batch = thread;
    const Strided<T>& x = group < q_groups ? q : k;
    const Index first_head = (group < q_groups ? group : group - q_groups) * heads_per_thread;
    const Index heads = x.heads - first_head;
    T* const row = x.row(batch, first_head, token) + rope.first_channel(0);
    const int starts[2] = {adjacent ? 2 * lane : lane * Width, adjacent ? 2 * lane + 1 : lane * Width + rope.pairs()};

    // All loads come first, and the angles are worked out while they are in flight.
    Pack<T, Width> packs[heads_per_thread][2];
    POSENC_DEVICE_UNROLL
    for (int head = 0; head < heads_per_thread; ++head) {
      if (head < heads) packs[head][0].load(row + head * x.head_stride + starts[0]);
      if (head < heads) packs[head][1].load(row + head * x.head_stride + starts[1]);
    }
    cuda::CosSin angles[Width];
    find_angles(starts, batch, token, angles);

    POSENC_DEVICE_UNROLL
    for (int head = 0; head < heads_per_thread; ++head) {
      if (head >= heads) return;
      float values[2 * Width];
      packs[head][0].widen(values);
      packs[head][1].widen(values + Width);
      POSENC_DEVICE_UNROLL
      for (int i = 0; i < Width; ++i) {
        angles[i].turn(values[Interleaved ? 2 * i : i], values[Interleaved ? 2 * i + 1 : Width + i]);
      }
      Pack<T, Width>::store(values, row + head * x.head_stride + starts[0]);
      Pack<T, Width>::store(values + Width, row + head * x.head_stride + starts[1]);
    }
  }

  /// Of the pairs in the packs that begin at `starts`. Each case has its own loop, so that its loads go out together.
  __host__ __device__ void find_angles(const int* starts, Index batch, Index token, cuda::CosSin* angles) const {
    const auto pair = [&](int i) {
      return Interleaved ? starts[2 * i / Width] / 2 + 2 * i % Width / 2 : starts[0] + i;
    };
    if (positions.axis_stride == 0) {
      const std::int64_t position = positions(batch, token);
      POSENC_DEVICE_UNROLL
      for (int i = 0; i < Width; ++i) angles[i] = rope.cos_sin(pair(i), position);
    } else {
      POSENC_DEVICE_UNROLL
      for (int i = 0; i < Width; ++i) angles[i] = rope.cos_sin(pair(i), positions(batch, token, rope.axis(pair(i))));
    }
  }
};

template <int Width, class T>
void turn_in_packs_of(const Check& check, const Turning<T>& work, cudaStream_t stream) {
  const bool interleaved = work.rope.second_channel(0) == work.rope.first_channel(0) + 1;
  if (interleaved) return launch(check, TurnPairs<T, Width, true>{work}, stream);
  launch(check, TurnPairs<T, Width, false>{work}, stream);
}

/// There must be something to turn.
template <class T>
void turn_pairs(const Check& check, const Turning<T>& work, cudaStream_t stream) {
  const int first = work.rope.first_channel(0);
  const bool aligned = work.rope.pairs() % wide<T> == 0 && work.q.aligned_at(first) && work.k.aligned_at(first);
  if (aligned) return turn_in_packs_of<wide<T>>(check, work, stream);
  turn_in_packs_of<1>(check, work, stream);
}

}  // namespace posenc::detail::gpu
