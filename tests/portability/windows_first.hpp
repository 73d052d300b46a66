// Puts the macros of <windows.h> in force as Microsoft's own copy does.
#pragma once

#include <windows.h>

#if !defined(near) || !defined(far)
#error "The macros of <windows.h> are not in force."
#endif

// MinGW's copy keeps min, max and small from C++, as libstdc++ cannot live with them. So they follow the dependencies.
#include "standard_headers.hpp"

#include <nlohmann/json.hpp>
#include <unsupported/Eigen/CXX11/Tensor>
#include <unsupported/Eigen/CXX11/ThreadPool>

#define min(a, b) (((a) < (b)) ? (a) : (b))
#define max(a, b) (((a) > (b)) ? (a) : (b))
#define small char
