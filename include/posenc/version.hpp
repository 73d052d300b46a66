// The version of these headers, for #if in C++ or C. CMake and pkg-config take theirs from the three lines below.
#pragma once

#define POSENC_VERSION_MAJOR 0
#define POSENC_VERSION_MINOR 2
#define POSENC_VERSION_PATCH 0
