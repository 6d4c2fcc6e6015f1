"""A sound bank: short labelled clips, listed in a manifest, from which scenes are built."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
import polars as pl

from passerby.arrays import Floats
from passerby.audio.stream import load_mono
from passerby.errors import PasserbyError

MANIFEST_NAME = "manifest.csv"
SPLITS = ("train", "valid", "test")

_REQUIRED_COLUMNS = ("path", "split", "role", "group")
_CACHED_CLIPS = 1024


def default_bank_folder() -> Path:
    """Where recipes and tests look for a bank: `sounds` under $PASSERBY_DATA, or under `../shared`."""
    return Path(os.environ.get("PASSERBY_DATA", "../shared")) / "sounds"


@dataclass(frozen=True)
class Clip:
    """One row of a manifest. `people` is None where nobody knows whether the clip holds a person."""

    path: Path
    split: str
    role: str
    group: str
    label: str = ""
    people: bool | None = None
    duration_s: float | None = None
    dataset: str = ""
    licence: str = ""
    credit: str = ""

    def samples(self) -> Floats:
        """The clip as 16 kHz mono. The array is cached and shared, so it is read-only."""
        return _decoded(self.path)


@dataclass(frozen=True)
class SoundBank:
    """A set of clips. Narrow it with `select` or `where`, and keep the result to draw from it often."""

    clips: tuple[Clip, ...]

    @classmethod
    def from_folder(cls, folder: Path | None = None) -> "SoundBank":
        """Read the manifest in `folder` (by default, `default_bank_folder()`). No audio is decoded."""
        folder = default_bank_folder() if folder is None else folder
        manifest = folder / MANIFEST_NAME
        if not manifest.is_file():
            raise PasserbyError(f"{folder} has no {MANIFEST_NAME}: give the folder of a sound bank.")
        table = pl.read_csv(manifest, infer_schema=False).fill_null("")
        if missing := [column for column in _REQUIRED_COLUMNS if column not in table.columns]:
            raise PasserbyError(f"{manifest} lacks the column {missing[0]}: add it.")
        return cls(tuple(_clip(folder, row) for row in table.iter_rows(named=True)))

    def __len__(self) -> int:
        return len(self.clips)

    def __iter__(self) -> Iterator[Clip]:
        return iter(self.clips)

    def where(self, keep: Callable[[Clip], bool]) -> "SoundBank":
        """The clips for which `keep` is true."""
        return SoundBank(tuple(clip for clip in self.clips if keep(clip)))

    def select(
        self,
        split: str | Iterable[str] | None = None,
        role: str | Iterable[str] | None = None,
        people: bool | None = None,
    ) -> "SoundBank":
        """The clips of these splits and roles. `people=False` keeps only clips known to hold nobody."""
        splits, roles = _as_set(split), _as_set(role)
        return self.where(
            lambda clip: (
                (splits is None or clip.split in splits)
                and (roles is None or clip.role in roles)
                and (people is None or clip.people is people)
            )
        )

    @cached_property
    def groups(self) -> tuple[tuple[Clip, ...], ...]:
        """The clips of each uploader, speaker or site, in the manifest's order."""
        by_group: dict[str, list[Clip]] = {}
        for clip in self.clips:
            by_group.setdefault(clip.group, []).append(clip)
        return tuple(tuple(clips) for clips in by_group.values())

    def draw_group(self, rng: np.random.Generator) -> tuple[Clip, ...]:
        """All the clips of one group, such as one speaker's sentences. Every group is as likely."""
        if not self.clips:
            raise PasserbyError("The sound bank has no clips of a role that is needed: add some to it.")
        return self.groups[rng.integers(len(self.groups))]

    def draw(self, rng: np.random.Generator) -> Clip:
        """One clip, drawn by group so that a prolific uploader doesn't dominate."""
        group = self.draw_group(rng)
        return group[rng.integers(len(group))]


def _as_set(names: str | Iterable[str] | None) -> set[str] | None:
    if names is None:
        return None
    return {names} if isinstance(names, str) else set(names)


def _clip(folder: Path, row: dict[str, str]) -> Clip:
    return Clip(
        path=folder / row["path"],
        split=row["split"],
        role=row["role"],
        group=row["group"],
        label=row.get("label", ""),
        people=bool(float(row["people"])) if row.get("people") else None,
        duration_s=float(row["seconds"]) if row.get("seconds") else None,
        dataset=row.get("dataset", ""),
        licence=row.get("licence", ""),
        credit=row.get("credit", ""),
    )


@lru_cache(maxsize=_CACHED_CLIPS)
def _decoded(path: Path) -> Floats:
    samples = load_mono(path)
    samples.flags.writeable = False
    return samples
