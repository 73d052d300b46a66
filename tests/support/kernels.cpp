#include "support/kernels.hpp"

namespace posenc::detail {

POSENC_KERNELS(template, float);
POSENC_KERNELS(template, double);
POSENC_PRODUCTS(template, float, float);
POSENC_PRODUCTS(template, float, Eigen::half);
POSENC_PRODUCTS(template, double, double);

}  // namespace posenc::detail
