// posenc.h needs no other header before it, and may be included twice.
#include <posenc/posenc.h>

#include <posenc/posenc.h>

int main(void) { return POSENC_VERSION_MAJOR < 0 ? posenc_internal_error : posenc_ok; }
