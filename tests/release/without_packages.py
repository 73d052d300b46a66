"""without_packages.py SCRIPT [ARG...]: runs a script with a mock for each package that is not installed.

That is enough to reach its --help, for which PyTorch would be a long download.
"""

import runpy
import sys
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from unittest.mock import MagicMock


class Mocks(MetaPathFinder, Loader):
    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        # The standard library learns which system it is on from the imports that fail.
        standard = name.split(".")[0] in sys.stdlib_module_names
        return None if standard else ModuleSpec(name, self, is_package=True)

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = lambda name: MagicMock(name=name)


if __name__ == "__main__":
    del sys.argv[0]
    sys.path[0] = str(Path(sys.argv[0]).parent)
    sys.meta_path.append(Mocks())
    runpy.run_path(sys.argv[0], run_name="__main__")
