// For mixed_march.sh: it needs the products' table, but not that of the kernels that pack keys for them.
#include <posenc/posenc.hpp>

void append_to(posenc::KvCache<float>& cache, posenc::View<float, 4> x) { cache.append(posenc::NoPE<float>(), x, x); }
