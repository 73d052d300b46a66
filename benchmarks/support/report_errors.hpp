// For a function that Python calls, which no exception may leave.
#pragma once

#include <cstdio>
#include <exception>

/// What `make` returns. If it fails, this prints why and returns null or false.
template <class Make>
auto or_report(const Make& make) -> decltype(make()) try {
  return make();
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return {};
}
