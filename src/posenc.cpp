// The whole of posenc::compiled: the kernels for every element type and instruction set, and the C interface.
#define POSENC_IMPLEMENTATION
#include <posenc/posenc.hpp>
