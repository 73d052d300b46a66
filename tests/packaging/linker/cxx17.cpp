// Succeeds if posenc::c links, and leaves its user's standard and include path as they were.
#include <posenc/posenc.h>

#include <cstdlib>

#ifdef POSENC_EXPECTED_STANDARD
static_assert(__cplusplus == POSENC_EXPECTED_STANDARD);
#if defined(POSENC_SEPARATE_COMPILATION) || __has_include(<signature_of_eigen3_matrix_library>)
#error posenc::c has passed on what only C++20 needs
#endif
#endif

int main() { return posenc_cache_clear(nullptr) == posenc_invalid_argument ? EXIT_SUCCESS : EXIT_FAILURE; }
