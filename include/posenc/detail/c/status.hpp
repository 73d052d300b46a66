// How a failure leaves the C interface: as a status, and a message that starts with the C function's name.
#pragma once

#include <array>
#include <cstdio>
#include <cstring>
#include <exception>
#include <new>
#include <string_view>

#include "../../posenc.h"
#include "../base/check.hpp"

namespace posenc::detail::c {

/// It names no call, as `guarded` does that.
inline constexpr Check check("");

/// What only a later library, or another build of it, can do. A caller may want to go on without it, so it has its own
/// status.
class Unsupported : public Error {
 public:
  using Error::Error;
};

/// Not a std::string: it must be able to say that there is no memory.
inline thread_local std::array<char, 512> last_error = {};

/// An Error's message without its "posenc::call: ", which would name a function that the user has not called.
inline const char* reason_of(const Error& error) {
  const char* const end = std::strstr(error.what(), ": ");
  return end != nullptr && std::string_view(error.what()).starts_with("posenc::") ? end + 2 : error.what();
}

/// For the exception that is being handled.
inline PosencStatus report_failure(const char* function) noexcept {
  const auto report = [function](PosencStatus status, const char* reason) {
    std::snprintf(last_error.data(), last_error.size(), "%s: %s", function, reason);
    return status;
  };
  try {
    throw;
  } catch (const Unsupported& error) {
    return report(posenc_unsupported, error.what());
  } catch (const Error& error) {
    return report(posenc_invalid_argument, reason_of(error));
  } catch (const std::bad_alloc&) {
    return report(posenc_out_of_memory, "out of memory");
  } catch (const std::exception& error) {
    return report(posenc_internal_error, error.what());
  } catch (...) {
    return report(posenc_internal_error, "an exception of unknown type");
  }
}

template <class Body>
PosencStatus guarded(const char* function, const Body& body) noexcept {
  try {
    body();
    return posenc_ok;
  } catch (...) {
    return report_failure(function);
  }
}

/// What a pointer argument that may not be null points to.
template <class T>
T& required(std::string_view name, T* pointer) {
  if (pointer == nullptr) check.fail("{} must not be null, got null", name);
  return *pointer;
}

}  // namespace posenc::detail::c
