"""Finding the recordings under the paths that a user gives."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from passerby.errors import PasserbyError

AUDIO_SUFFIXES = (
    *(".wav", ".bwf", ".rf64", ".w64", ".flac", ".aif", ".aiff", ".caf", ".wv"),
    *(".mp3", ".m4a", ".aac", ".ogg", ".oga", ".opus", ".wma", ".mp4", ".mov", ".mkv", ".webm"),
)

_SYSTEM_FOLDERS = {"$RECYCLE.BIN", "System Volume Information", "__MACOSX", "@eaDir", "lost+found"}
_DIGITS = re.compile(r"([0-9]+)")


def natural_key(name: str | Path) -> tuple[list[str | int], str]:
    """A sort key that puts `2.wav` before `10.wav`, whatever the letter case."""
    parts = _DIGITS.split(str(name).casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], str(name)


def find_audio(paths: Iterable[Path]) -> list[Path]:
    """The given files and the audio in the given folders: absolute paths, each once, in natural order."""
    paths = [Path(os.path.abspath(path)) for path in paths]  # noqa: PTH100  a link keeps its own name
    by_target: dict[str, Path] = {}
    for path in paths:
        if not path.exists():
            raise PasserbyError(f"There is nothing at {path}: check the path, and that the card is mounted.")
        found = _walk(path, set()) if path.is_dir() else [(os.path.realpath(path), path)]
        for target, file in found:
            if not file.name.startswith("._"):
                by_target.setdefault(target, file)
    if not by_target:
        raise PasserbyError(
            f"No audio was found in {', '.join(map(str, paths))}: "
            f"give a folder with files that end in {', '.join(AUDIO_SUFFIXES)}."
        )
    return sorted(by_target.values(), key=natural_key)


def _walk(folder: Path, visited: set[str]) -> Iterator[tuple[str, Path]]:
    """Yield each audio file's real location and its path. Links are followed, but never in a circle."""
    real_folder = os.path.realpath(folder)
    if real_folder in visited:
        return
    visited.add(real_folder)
    with os.scandir(folder) as listing:
        entries = sorted(listing, key=lambda entry: (entry.is_symlink(), entry.name))
    for entry in entries:
        if entry.name.startswith(".") or entry.name in _SYSTEM_FOLDERS:
            continue
        if entry.is_dir():
            yield from _walk(folder / entry.name, visited)
        elif entry.name.lower().endswith(AUDIO_SUFFIXES):
            target = os.path.realpath(entry) if entry.is_symlink() else f"{real_folder}{os.sep}{entry.name}"
            yield target, folder / entry.name
