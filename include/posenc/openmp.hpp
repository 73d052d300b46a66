// Runs posenc's calls on an engine's OpenMP team, whose threads are awake already.
//
//   attention(rope, q, k, v, out, {.threads = openmp_threads()});
//
// Only a file that includes this header needs OpenMP. Results are the bits of one thread.
#pragma once

#include "core/threads.hpp"
#include "detail/base/check.hpp"
#include "detail/base/team.hpp"

#if !defined(_OPENMP)
#error "<posenc/openmp.hpp> needs OpenMP: compile with -fopenmp or /openmp, or link the CMake target OpenMP::OpenMP_CXX"
#else
#include <omp.h>

namespace posenc {
namespace detail {

// MSVC has only OpenMP 2.0.
inline void fork_openmp_team(Index count, Callback<void(Index thread)> job) {
  const int threads = static_cast<int>(count);
#pragma omp parallel num_threads(threads)
  job(omp_get_thread_num());
}

}  // namespace detail

/// A team of `count` threads, the caller's among them, or of fewer if OpenMP grants fewer. 0 is OpenMP's own number.
/// Inside a parallel region a call has only its own thread, unless nested regions are enabled.
inline Threads openmp_threads(Index count = 0) {
  constexpr Index most_threads = 1 << 20;
  detail::Check("openmp_threads").between("count", count, 0, most_threads);
  return detail::Team::forked(count > 0 ? count : omp_get_max_threads(), detail::fork_openmp_team);
}

}  // namespace posenc
#endif
