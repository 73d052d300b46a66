// Stops a compiler that is not set to C++20. Every other header reaches this one before its own first line of code.
#pragma once

#if !defined(__cpp_concepts) || __cpp_concepts < 201907L
// A missing file ends the compilation, where #error would be followed by a thousand more.
#include "posenc needs C++20: compile with -std=c++20, or link the CMake target posenc::posenc"
#endif
