// The type of every size and index.
#pragma once

#include <cstddef>

#include "../detail/base/standard.hpp"

namespace posenc {

using Index = std::ptrdiff_t;

}  // namespace posenc
