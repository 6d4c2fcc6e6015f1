"""Fetching datasets and weights. A file gets its real name only once it is whole and its hash is right."""

import hashlib
import os
import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import requests
from filelock import FileLock, Timeout

from passerby.datasets.publishers import TIMEOUT_S, Name, Part, Remote, default_folder, list_files
from passerby.datasets.recording import Problem
from passerby.datasets.split_zip import place_under, unpack
from passerby.errors import PasserbyError
from passerby.progress import Progress, silent

_CHUNK_BYTES = 1 << 16
_PAUSES_S = (0, 1, 5)
_LONGEST_PAUSE_S = 300
_GROWTH_ON_UNPACKING = 1.5
_BUSY = 429


@dataclass(frozen=True)
class Download:
    """What is still to be done in a folder. Make one with `plan`, then `run` it."""

    folder: Path
    files: tuple[Remote, ...]
    """Those that are wanted, without archives that were already unpacked."""
    unpacks: bool

    @classmethod
    def plan(
        cls, name: Name, folder: Path | None = None, part: Part | None = None, mirror: str | None = None
    ) -> "Download":
        """Ask the publisher what there is. Nothing is written."""
        folder = folder or default_folder(name)
        try:
            files = list_files(name, part or Part(), mirror)
        except PasserbyError:
            raise
        except Exception as error:  # The hub's HTTP library changes between versions, and so do its errors.
            is_barred = _status(error) in (401, 403) and name.startswith("asped")
            remedy = "accept its terms on Hugging Face, set HF_TOKEN" if is_barred else "check the connection"
            raise PasserbyError(
                f"The list of {name}'s files can't be fetched ({_cause(error)}): {remedy} and run again."
            ) from error
        unpacks = name == "fsd50k"
        wanted = (file for file in files if not (unpacks and _unpacked_mark(folder, file).exists()))
        return cls(folder, tuple(wanted), unpacks)

    @property
    def total_bytes(self) -> int:
        return sum(file.size_bytes for file in self.files)

    @property
    def missing_bytes(self) -> int:
        paths = ((file, place_under(self.folder, file.path)) for file in self.files)
        return sum(
            max(file.size_bytes - _size(_unfinished(path)), 0)
            for file, path in paths
            if not _is_whole(path, file)
        )

    @property
    def needed_bytes(self) -> int:
        """Free disk that the rest of the job needs."""
        return self.missing_bytes + round(self.unpacks * _GROWTH_ON_UNPACKING * self.total_bytes)

    @property
    def free_bytes(self) -> int:
        folder = self.folder.absolute()
        return shutil.disk_usage(next(path for path in (folder, *folder.parents) if path.exists())).free

    def run(self, progress: Progress = silent) -> list[Problem]:
        """Fetch, check and unpack. A file that fails is reported, and the others are still fetched."""
        if self.needed_bytes > self.free_bytes:
            raise PasserbyError(
                f"This needs {in_units(self.needed_bytes)} of disk and {self.folder} has "
                f"{in_units(self.free_bytes)} free: choose another folder with -o, or take a part."
            )
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            with FileLock(self.folder / ".downloading", timeout=0):
                problems = self._fetch_all(progress)
                if self.unpacks and not problems:
                    self._unpack_all(progress)
        except Timeout:
            raise PasserbyError(
                f"Another download is writing to {self.folder}: wait for it to end."
            ) from None
        return problems

    def _fetch_all(self, progress: Progress) -> list[Problem]:
        problems, total, done = [], self.missing_bytes, 0

        def advance(count: int) -> None:
            nonlocal done
            progress("Downloading", done := done + count, total)

        with requests.Session() as session:
            for file in self.files:
                path = place_under(self.folder, file.path)
                try:
                    if not _is_whole(path, file):
                        _fetch(session, file, path, advance)
                except (requests.RequestException, PasserbyError) as error:
                    message = f"{file.path} was not fetched ({_cause(error)}): run again to go on from here."
                    problems.append(Problem(message, loses_data=True))
                    if isinstance(error, requests.ConnectionError | requests.Timeout):
                        break
        return problems

    def _unpack_all(self, progress: Progress) -> None:
        for last in (file for file in self.files if file.path.endswith(".zip")):
            stem = last.path.removesuffix("ip")
            parts = sorted(place_under(self.folder, f.path) for f in self.files if f.path.startswith(stem))
            unpack(parts, self.folder, progress)
            _unpacked_mark(self.folder, last).touch()
            for part in parts:
                part.unlink()


def in_units(byte_count: int) -> str:
    return f"{byte_count / 1e9:,.1f} GB" if byte_count >= 1e9 else f"{byte_count / 1e6:,.1f} MB"


def _fetch(session: requests.Session, file: Remote, path: Path, advance: Callable[[int], None]) -> None:
    unfinished = _unfinished(path)
    unfinished.parent.mkdir(parents=True, exist_ok=True)
    unfinished.touch()
    failures = furthest = 0
    while _size(unfinished) < file.size_bytes:
        furthest = max(furthest, _size(unfinished))
        try:
            _append(session, file, unfinished, advance)
            if _size(unfinished) <= furthest:
                raise requests.RequestException("the server sent too little")
        except requests.RequestException as error:
            failures = 0 if _size(unfinished) > furthest else failures + 1
            pause_s = _pause_s(error.response, failures)
            if pause_s is None:
                raise
            time.sleep(pause_s)
    if not _digest(unfinished, file).startswith(file.digest):
        unfinished.unlink()
        raise PasserbyError("its hash is not the published one")
    unfinished.replace(path)


def _append(
    session: requests.Session, file: Remote, unfinished: Path, advance: Callable[[int], None]
) -> None:
    headers = {**file.headers, "Range": f"bytes={_size(unfinished)}-", "Accept-Encoding": "identity"}
    with session.get(file.url, headers=headers, stream=True, timeout=TIMEOUT_S) as answer:
        answer.raise_for_status()
        with unfinished.open("ab" if answer.status_code == 206 else "wb") as output:
            for chunk in answer.iter_content(_CHUNK_BYTES):
                advance(output.write(chunk))
                if output.tell() > file.size_bytes:
                    break
            output.flush()
            os.fsync(output.fileno())


def _pause_s(answer: requests.Response | None, failures: int) -> float | None:
    """How long to wait before trying again, or None to give up."""
    if failures >= len(_PAUSES_S) or (answer is not None and _BUSY != answer.status_code < 500):
        return None
    asked = "" if answer is None else answer.headers.get("Retry-After", "")
    return min(int(asked), _LONGEST_PAUSE_S) if asked.isdecimal() else _PAUSES_S[failures]


def _digest(path: Path, file: Remote) -> str:
    start = hashlib.new("sha1" if file.algorithm == "git" else file.algorithm, usedforsecurity=False)
    if file.algorithm == "git":
        start.update(f"blob {file.size_bytes}\0".encode())
    with path.open("rb") as contents:
        return hashlib.file_digest(contents, lambda: start).hexdigest()


def _status(error: Exception) -> int | None:
    return getattr(getattr(error, "response", None), "status_code", None)


def _cause(error: Exception) -> str:
    """Without the address, which can be long and hold a signature."""
    if status := _status(error):
        return f"the server answered {status}"
    return str(error) if isinstance(error, PasserbyError) else type(error).__name__


def _is_whole(path: Path, file: Remote) -> bool:
    return path.is_file() and _size(path) == file.size_bytes


def _unfinished(path: Path) -> Path:
    return path.with_name(f".{path.name}.unfinished")


def _unpacked_mark(folder: Path, file: Remote) -> Path:
    return folder / f".{Path(file.path).stem}.unpacked"


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0
