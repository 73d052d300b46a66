// As a model grows sure, many of its gradients become subnormal, and x86 is many times slower on those.
#pragma once

#if defined(__SSE2__)
#include <xmmintrin.h>
#endif

namespace training {

/// While it lives, this thread reads and writes subnormal numbers as zero.
class FlushSubnormals {
 public:
#if defined(__SSE2__)
  FlushSubnormals() { _mm_setcsr(saved_ | flush_to_zero | denormals_are_zero); }
  ~FlushSubnormals() { _mm_setcsr(saved_); }
#else
  FlushSubnormals() {}
#endif
  FlushSubnormals(const FlushSubnormals&) = delete;
  FlushSubnormals& operator=(const FlushSubnormals&) = delete;

#if defined(__SSE2__)
 private:
  static constexpr unsigned flush_to_zero = 0x8000, denormals_are_zero = 0x40;
  unsigned saved_ = _mm_getcsr();
#endif
};

}  // namespace training
