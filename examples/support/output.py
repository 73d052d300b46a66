"""Makes a script fail with a message if its output was lost, as on a full disk."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout


@contextmanager
def checked_output(name: str) -> Iterator[None]:
    """Ends the script at any OSError. argparse hides its own, so stdout gets a buffer that fails again when closed."""
    try:
        with (
            open(1, "w", buffering=1, encoding="utf-8", errors="surrogateescape", closefd=False) as stdout,
            redirect_stdout(stdout),
        ):
            yield
    except OSError as error:
        sys.exit(f"{name}: {error}")
