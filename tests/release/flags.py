"""flags.py BUILD_FOLDER PREFIX: the programs in flags.txt that start with PREFIX must offer their released flags."""

import os
import re
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
SOURCE = HERE.parents[1]


def released() -> dict[str, list[str]]:
    text = re.sub(r"(?m)^#.*", "", (HERE / "flags.txt").read_text()).replace("\n ", " ")
    rows = (line.split(":") for line in text.splitlines() if line)
    return {command: flags.split() for command, flags in rows}


def help_of(command: str, build: Path) -> str:
    path, *subcommand = command.split()
    start = [sys.executable, "-B", HERE / "without_packages.py", SOURCE / path] if ".py" in path else [build / path]
    program = build / path.removesuffix("/main.py")
    environment = {**os.environ, "POSENC_PROGRAM": str(program), "PYTHONPATH": str(SOURCE), "NO_COLOR": "1"}
    return subprocess.check_output([*map(str, start), *subcommand, "--help"], env=environment, text=True, timeout=60)


def offered(text: str) -> set[str]:
    """The arguments in a help text of argparse, CLI11 or Google Benchmark. Their descriptions stand further right."""
    found = set()
    for entry in re.findall(r"(?m)^ {2,10}\[?(\S.*?)(?:  | Needs:| Excludes:|$)", re.sub(r"(?m)^ +-\w, *", "  ", text)):
        words = re.split(r"[ ,=]+", entry)
        flags = [word for word in words if word.startswith("--")]
        if entry.startswith("-"):
            found |= {flag + ("=" if len(words) > len(flags) else "") for flag in flags}
        else:
            found.add(words[0])
    return found


def fault(command: str, flags: list[str], build: Path) -> str | None:
    if not flags:
        return None if (build / command).is_file() else "is not among the built programs"
    try:
        lost = set(flags) - offered(help_of(command, build))
    except (OSError, subprocess.SubprocessError) as error:
        return f"gave no help: {error}"
    return f"no longer offers {' '.join(sorted(lost))}" if lost else None


def main(build: Path, prefix: str) -> None:
    programs = {command: flags for command, flags in released().items() if command.startswith(prefix)}
    if not programs:
        sys.exit(f"no released program starts with '{prefix}'")
    faults = [f"{command} {words}" for command, flags in programs.items() if (words := fault(command, flags, build))]
    if faults:
        sys.exit("\n".join(faults))
    print(f"{prefix}: all {sum(map(len, programs.values()))} released flags are still offered")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), sys.argv[2])
