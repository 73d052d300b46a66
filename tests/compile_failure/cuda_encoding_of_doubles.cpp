// The device works in float, which must not pass for the double that was asked for.
#include <posenc/cuda.cuh>

#ifdef POSENC_MISTAKE
using Precision = double;
#else
using Precision = float;
#endif

posenc::cuda::Encoding copy_of(const posenc::Alibi<Precision>& alibi) { return posenc::cuda::Encoding(alibi); }
