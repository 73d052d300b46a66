// Makes a program fail if its output was lost, as on a full disk. For C and C++.
#ifndef POSENC_EXAMPLES_OUTPUT_H
#define POSENC_EXAMPLES_OUTPUT_H

#include <stdio.h>
#include <stdlib.h>

static inline void flush_output_or_exit(void) {
  if (fflush(stdout) == 0 && !ferror(stdout)) return;
  fputs("cannot write to standard output\n", stderr);
  _Exit(EXIT_FAILURE);
}

/// Call it first in main. It covers every way out of main, and std::cout too.
static inline void check_output_at_exit(void) { atexit(flush_output_or_exit); }

#endif
