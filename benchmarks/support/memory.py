"""The memory of a process in which posenc and PyTorch take turns."""

import ctypes
import platform
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def keep_freed_memory() -> None:
    """Otherwise glibc gives large temporaries back at once, and PyTorch's time is mostly page faults."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4
        libc = ctypes.CDLL(None)
        libc.mallopt(mmap_max, 0)
        libc.mallopt(trim_threshold, 2**31 - 1)


def peak_bytes(call: Callable[[], object]) -> int | None:
    """How far the resident memory rises during a call, or None without Linux and glibc.

    The call must have run before, or its code would count. Measure before keep_freed_memory, whose gaps would too.
    """
    if platform.system() != "Linux" or platform.libc_ver()[0] != "glibc":
        return None

    def highest() -> int:
        return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])

    def measure() -> int:
        libc.malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")  # the highest becomes the present
        before = highest()
        result = call()
        rise = highest() - before
        del result  # only now, as the kernel's count at a release is approximate
        return rise

    # A new thread, as posenc keeps working memory for each. It shares the one heap that malloc_trim empties fully.
    libc, arena_max = ctypes.CDLL(None), -8
    libc.mallopt(arena_max, 1)
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(measure).result()
