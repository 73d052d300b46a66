"""std_names.py CLANG [FLAG...]: no function of posenc that is called unqualified may have the name of one in std.

Argument lookup would add std's to such a call as soon as an argument is a string, a vector or the like. The names come
from clang's syntax trees of posenc and of libc++ in its newest standard.
"""

import itertools
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

FUNCTION = re.compile(r"^[|` -]*(?:FunctionDecl|UsingShadowDecl(?=.* Function)) [^']*?(?: |0x\w+ ')(\w+)'? '")
DEPENDENT_CALL = re.compile(r"UnresolvedLookupExpr .* \(ADL\) = '(\w+)'")
REFERENCE = re.compile(r"DeclRefExpr .* Function 0x\w+ '(\w+)'")
LOCATION = re.compile(r"([^\s<]+):(\d+):\d+")

# The last three show that the trees are still read rightly: two must be found, and the qualified call must not.
SOURCE = """
#include <posenc/gguf.hpp>
#include <posenc/hf.hpp>
#include <posenc/posenc.hpp>
namespace posenc::planted {
void println(int), vformat(int), midpoint(int);
void plain() { println(0); }
void dependent(auto x) { vformat(x); }
void qualified(auto x) { planted::midpoint(x), planted::midpoint(0); }
}
"""
PLANTED = {"println", "vformat"}


def syntax_tree(command: list[str], namespace: str, source: str) -> Iterator[str]:
    options = f"-std=c++2c -stdlib=libc++ -w -fsyntax-only -Xclang -ast-dump -Xclang -ast-dump-filter={namespace}"
    pipe = subprocess.PIPE
    with subprocess.Popen([*command, *options.split(), "-xc++", "-"], stdin=pipe, stdout=pipe, text=True) as clang:
        assert clang.stdin and clang.stdout
        clang.stdin.write(source)
        clang.stdin.close()
        yield from clang.stdout
    if clang.returncode != 0:
        sys.exit("The headers do not compile.")


def functions_and_calls(tree: Iterator[str]) -> tuple[set[str], set[tuple[str, str]]]:
    """The names of the functions outside classes, and the name and place of each unqualified call."""
    functions, calls = set(), set()
    file = number = ""
    for line, following in itertools.pairwise(itertools.chain(tree, [""])):
        # The tree names a file only when it changes.
        for name, number in LOCATION.findall(line.partition("'")[0]):  # noqa: B007
            file = file if name == "line" else name
        if declared := FUNCTION.search(line):
            functions.add(declared[1])
        elif (called := DEPENDENT_CALL.search(line) or REFERENCE.search(line)) and "NestedName" not in following:
            calls.add((called[1], f"{file}:{number}"))
    return functions, calls


def main() -> None:
    command = sys.argv[1:]
    standard = syntax_tree(command, "std", f'#include "{Path(__file__).resolve().with_name("standard_headers.hpp")}"')
    theirs = {declared[1] for line in standard if (declared := FUNCTION.search(line))}
    ours, calls = functions_and_calls(syntax_tree(command, "posenc", SOURCE))
    shared = ours & theirs
    clashes = sorted((name, place) for name, place in calls if name in shared)
    if {name for name, place in clashes if place.startswith("stdin")} != PLANTED:
        sys.exit("The planted calls were not told apart, so clang's tree is being misread.")
    faults = [f"{place}: rename or qualify {name}, as std has one" for name, place in clashes if "stdin" not in place]
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
