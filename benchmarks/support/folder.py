"""A study's folder of results. It belongs to one set of settings, and no interruption leaves half a file in it."""

import csv
import io
import json
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

Content = TypeVar("Content")


class ResultsFolder:
    def __init__(self, path: Path, settings: Mapping[str, object], flag: str) -> None:
        """Writes nothing. `settings` is all that decides the results, and `flag` is the one that names the folder."""
        self.path, self._flag = path, flag
        self._settings = json.dumps(settings, indent=2) + "\n"
        nearest = next(each for each in (path, *path.absolute().parents) if each.exists())
        if not nearest.is_dir() or not os.access(nearest, os.W_OK):
            raise ValueError(f"{flag} must be a folder that can be written, and {nearest} is not")

    def read(self, name: str, parse: Callable[[str], Content]) -> Content | None:
        """A file's text through `parse`, or None if there is no such file. Refuses one made with other settings."""
        if not (self.path / name).exists():
            return None
        try:
            stored = dict(json.loads((self.path / "settings.json").read_text()))
            for key, value in json.loads(self._settings).items():
                if stored.get(key) != value:
                    raise ValueError(f"it was measured with {key} {stored.get(key)}, not {value}")
            return parse((self.path / name).read_text())
        except (OSError, KeyError, TypeError, ValueError) as error:
            raise ValueError(f"cannot go on from {self.path / name}: {error}; choose another {self._flag}") from error

    def read_csv(self, name: str, parse_row: Callable[..., Content]) -> list[Content]:
        """Each row under the header, as parse_row(*cells)."""
        return self.read(name, lambda text: [parse_row(*row) for row in csv.reader(text.splitlines()[1:])]) or []

    def write(self, name: str, text: str) -> None:
        self.path.mkdir(parents=True, exist_ok=True)
        for file, content in (("settings.json", self._settings), (name, text)):
            partial = self.path / f"{file}.partial"
            partial.write_text(content)
            partial.replace(self.path / file)

    def write_csv(self, name: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows([header, *rows])
        self.write(name, text.getvalue())
