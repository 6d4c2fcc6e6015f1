"""Finding the audio file that a table's cell means, however much of its path was typed."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from passerby.errors import PasserbyError


class FileLocator:
    """Matches a name to the one file whose path ends like it, whatever the case, slashes or suffix."""

    def __init__(self, root: Path, paths: Sequence[Path]) -> None:
        self._root = root
        self._paths = set(paths)
        self._by_ending: dict[tuple[str, ...], set[Path]] = defaultdict(set)
        for path in paths:
            for parts in _parts(path.as_posix()), _parts(path.with_suffix("").as_posix()):
                for first in range(len(parts)):
                    self._by_ending[parts[first:]].add(path)

    def find(self, name: str, folders: Sequence[str] = ()) -> Path:
        """The file called `name`. `folders` that it lies in tell it from others of that name.

        A path from another machine is matched by its longest known ending.
        """
        exact = Path(os.path.normpath(self._root / name.replace("\\", "/")))
        if exact in self._paths or (self._root not in exact.parents and os.path.isfile(exact)):  # noqa: PTH113
            return exact
        parts = _parts(name)
        # A relative path must match in full, or `siteB/1.wav` could be taken for `siteA/1.wav`.
        is_absolute = name[:1] in "/\\" or name[1:2] == ":"
        for first in range(len(parts) if is_absolute else 1):
            found = self._by_ending.get(parts[first:], set())
            if len(found) > 1:
                wanted = {part for folder in folders for part in _parts(folder)}
                found = {path for path in found if wanted <= set(_parts(path.as_posix()))} or found
            if len(found) > 1:
                raise PasserbyError(f"{len(found)} files are called {name}: add the folder to the name.")
            if found:
                return next(iter(found))
        raise PasserbyError(f"there is no audio file {name} under {self._root}: check the name.")


def _parts(name: str) -> tuple[str, ...]:
    return PurePosixPath(unicodedata.normalize("NFC", name).casefold().replace("\\", "/")).parts
