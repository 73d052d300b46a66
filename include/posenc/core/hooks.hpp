// What an encoding does, asked at run time.
#pragma once

#include "../detail/call/hooks.hpp"

namespace posenc {

/// The stages at which an encoding acts. For an AnyEncoding, those of the encoding that it holds.
template <PositionalEncoding E>
Stages stages_of([[maybe_unused]] const E& encoding) {
  if constexpr (std::is_base_of_v<detail::MakesOwnHooks, E>) {
    return detail::MakesOwnHooks::hooks(encoding).stages();
  } else {
    return E::stages;
  }
}

}  // namespace posenc
