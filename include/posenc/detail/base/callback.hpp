// Callback: the one way to call an object whose type is erased. What takes callbacks is compiled once, whatever they
// call.
#pragma once

#include <memory>
#include <type_traits>
#include <utility>

#include "standard.hpp"

namespace posenc::detail {

template <class Signature>
class Callback;

/// Refers to an object, which must outlive it, and never allocates. By default it is null.
template <class Result, class... Arguments>
class Callback<Result(Arguments...)> {
 public:
  Callback() = default;

  /// Calls method(object, arguments...), where `method` is a lambda that captures nothing.
  template <class Object, class Method>
  Callback(Object& object, Method /*method*/)
      : object_(const_cast<std::remove_const_t<Object>*>(std::addressof(object))),
        call_([](void* erased, Arguments... arguments) -> Result {
          return Method()(*static_cast<Object*>(erased), std::forward<Arguments>(arguments)...);
        }) {}

  template <class Function>
    requires(!std::is_same_v<Function, Callback> && std::is_invocable_v<const Function&, Arguments...>)
  Callback(const Function& function)
      : Callback(function, [](const Function& own, Arguments... arguments) { return own(arguments...); }) {}

  explicit operator bool() const { return call_ != nullptr; }
  Result operator()(Arguments... arguments) const { return call_(object_, std::forward<Arguments>(arguments)...); }

 private:
  void* object_ = nullptr;
  Result (*call_)(void*, Arguments...) = nullptr;
};

}  // namespace posenc::detail
