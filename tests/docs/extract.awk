# Joins the cpp blocks of Markdown pages into one C++ file, whose errors name the page and the line.
#
# The first block must be a whole program. It stands before all else, so it gets no help from prelude.hpp.
# Each page is then a namespace. A type or function that starts in column 0 goes there, and so ends at a brace in column
# 0. All other lines are statements of one function, in which each block is a scope inside the one before it.

function refuse(reason) {
  print FILENAME ":" FNR ": " reason > "/dev/stderr"
  failed = 1
}

function end_page() {
  if (language != "") refuse("a block of " page " is never closed")
  if (statements definitions != "")
    pages = pages "namespace page_" NR " {\n" definitions "inline void statements() {\n" statements braces "}\n}\n"
  language = definitions = statements = braces = ""
}

function open_block() {
  language = $0
  if ($0 == "```cpp") {
    blocks++
    defining = 0
    statements = statements "{\n"
    braces = braces "}"
  } else if ($0 !~ /^ *```(sh|text|cmake|json|python)$/) {
    refuse("this block would not be compiled; start it with ```cpp in column 0, or name another known language")
  }
}

function take_line(line) {
  line = "#line " FNR " \"" FILENAME "\"\n" $0 "\n"
  if (blocks == 1) {
    program = program line
  } else if (/^#include/) {
    includes = includes line
  } else if (defining || /^(struct|class|template|namespace|extern|__global__) / || /^[a-z][a-z ]* [a-z_0-9]+\(.*\) \{$/) {
    definitions = definitions line
    defining = !/^(}|[a-z].*[;}]$)/
  } else {
    statements = statements line
  }
}

FNR == 1 { end_page(); page = FILENAME }
/^[ \t>]*(```|~~~)/ { if (language == "") open_block(); else language = ""; next }
language == "```cpp" { take_line() }

END {
  end_page()
  printf "%s#include \"prelude.hpp\"\n%s%s", program, includes, pages
  exit failed
}
