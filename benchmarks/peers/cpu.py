"""Names the processor that a table was measured on."""

import platform
import re
from pathlib import Path


def cpu_name() -> str:
    """With its family and model numbers, as a virtual machine may give only a vague name."""
    path = Path("/proc/cpuinfo")
    facts = dict(re.findall(r"(?m)^(model name|cpu family|model)\s*: (.*)", path.read_text() if path.exists() else ""))
    if len(facts) < 3:
        return platform.processor() or platform.machine()
    return f"{facts['model name']} (family {facts['cpu family']}, model {facts['model']})"
