#include "support/kernels.hpp"

namespace posenc::detail {

POSENC_KERNELS(template, float);
POSENC_KERNELS(template, double);

}  // namespace posenc::detail
