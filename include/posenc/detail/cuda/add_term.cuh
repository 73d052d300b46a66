// The kernel that adds a term to every element of a tensor: an embedding, or a bias.
//
// The threads of a row take its packs in turn, so that neighbours touch neighbouring memory. With three threads:
//
//   packs of a row    0 1 2 0 1 2 0 1 2 0 1
//
// A thread loads all its packs before it uses one. It is the loads in flight that fill the memory's bandwidth.
#pragma once

#include "rows.cuh"
#include "runtime.cuh"

namespace posenc::detail::gpu {

template <class T, int Width, class Term>
struct AddTerm {
  static constexpr int packs_per_thread = 4;

  Strided<T> x;
  Term term;
  Index lanes = divide_up(x.width / Width, packs_per_thread);  // threads for each row

  Index threads() const { return lanes * x.tokens * x.heads * x.batch; }

  __host__ __device__ void operator()(Index thread) const {
    const Index lane = take_index(thread, lanes), token = take_index(thread, x.tokens);
    const Index head = take_index(thread, x.heads), batch = thread;
    T* const row = x.row(batch, head, token);
    const auto added = term.row(batch, head, token);

    Pack<T, Width> packs[packs_per_thread];
    POSENC_DEVICE_UNROLL
    for (int p = 0; p < packs_per_thread; ++p) {
      const Index column = (lane + p * lanes) * Width;
      if (column < x.width) packs[p].load(row + column);
    }
    POSENC_DEVICE_UNROLL
    for (int p = 0; p < packs_per_thread; ++p) {
      const Index column = (lane + p * lanes) * Width;
      if (column >= x.width) return;
      float values[Width];
      packs[p].widen(values);
      POSENC_DEVICE_UNROLL
      for (int i = 0; i < Width; ++i) values[i] += added(column + i);
      Pack<T, Width>::store(values, row + column);
    }
  }
};

/// x must not be empty.
template <class T, class Term>
void add_term(const Check& check, const Strided<T>& x, const Term& term, cudaStream_t stream) {
  if (x.aligned_at(0) && x.width % wide<T> == 0) return launch(check, AddTerm<T, wide<T>, Term>{x, term}, stream);
  launch(check, AddTerm<T, 1, Term>{x, term}, stream);
}

}  // namespace posenc::detail::gpu
