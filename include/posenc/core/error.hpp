// The one error type.
#pragma once

#include <stdexcept>

#include "index.hpp"

namespace posenc {

/// Any misuse. It is raised before anything is written, in release builds too, and names the call, the rule and the
/// value. Without exceptions the message is printed and the program aborts.
class Error : public std::invalid_argument {
 public:
  using std::invalid_argument::invalid_argument;
};

}  // namespace posenc
