"""A sound bank: short labelled clips, listed in a manifest, from which scenes are built."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from pathlib import Path

import numpy as np

from passerby.arrays import Floats
from passerby.audio.stream import load_mono
from passerby.datasets.locating import FileLocator
from passerby.errors import PasserbyError
from passerby.tables import column_name, read_table

MANIFEST_NAME = "manifest.csv"
SPLITS = ("train", "valid", "test")
ROLES = (
    *("speech", "footsteps", "step", "crowd", "human_other"),
    *("vehicle", "weather", "nature", "machine", "music", "domestic", "other", "street"),
)

_ALIASES = {
    "path": ["file", "filename"],
    "label": ["category", "class"],
    "licence": ["license"],
    **{name: [] for name in ("split", "role", "group", "people", "seconds", "snr_db", "distance_m")},
}
_SPLIT_OF_NAME = {"training": "train", "val": "valid", "validation": "valid", "testing": "test"}
_YES_AND_NO = {"yes": "1", "y": "1", "no": "0", "n": "0"}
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
    snr_db: float | None = None
    distance_m: float | None = None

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
        bank = cls.from_manifest(manifest)
        for kind, known in (("split", SPLITS), ("role", ROLES)):
            if unknown := {getattr(clip, kind) for clip in bank} - {*known, ""}:
                raise PasserbyError(
                    f"{manifest}: '{min(unknown)}' is not a {kind}: choose from {', '.join(known)}."
                )
        for group in bank.groups:
            if len(splits := sorted({clip.split for clip in group} - {""})) > 1:
                raise PasserbyError(
                    f"{manifest}: the group '{group[0].group}' is in both {splits[0]} and {splits[1]}, "
                    "which would flatter every score: put all its clips in one split."
                )
        return bank

    @classmethod
    def from_manifest(cls, manifest: Path) -> "SoundBank":
        """Read a table of clips. Only `path` is required; a clip without a `group` is a group of its own."""
        table = read_table(manifest, ["path"], _ALIASES)
        table = table.with_column(
            "people", [_YES_AND_NO.get((cell or "").casefold(), cell) for cell in table.text("people")]
        )
        people, durations_s, snrs_db, distances_m = (
            table.numbers(c).to_list() if c in table else [None] * len(table)
            for c in ("people", "seconds", "snr_db", "distance_m")
        )
        clips, locate = [], _locator(manifest.parent)
        for index, row in enumerate(table.cells.to_dicts()):
            if row["path"] is None:
                raise table.error(index, "the path is blank: fill it in, or remove the row.")
            text = {name: row.get(name) or "" for name in ("label", "dataset", "licence", "credit")}
            split = column_name(row.get("split") or "")
            clips.append(
                Clip(
                    locate(row["path"]),
                    _SPLIT_OF_NAME.get(split, split),
                    column_name(row.get("role") or ""),
                    row.get("group") or row["path"],
                    people=None if (flag := people[index]) is None else bool(flag),
                    duration_s=durations_s[index],
                    snr_db=snrs_db[index],
                    distance_m=distances_m[index],
                    **text,
                )
            )
        return cls(tuple(clips))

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


def _locator(folder: Path) -> Callable[[str], Path]:
    """Finds a clip whose name was typed in another case or encoding. A missing one stays as typed."""

    @cache
    def files() -> FileLocator:
        return FileLocator(folder, [path for path in folder.rglob("*") if path.is_file()])

    def locate(name: str) -> Path:
        typed = folder / name.replace("\\", "/")
        with suppress(PasserbyError):
            return typed if os.path.exists(typed) else files().find(name)  # noqa: PTH110  never raises
        return typed

    return locate


def _as_set(names: str | Iterable[str] | None) -> set[str] | None:
    if names is None:
        return None
    return {names} if isinstance(names, str) else set(names)


@lru_cache(maxsize=_CACHED_CLIPS)
def _decoded(path: Path) -> Floats:
    samples = load_mono(path)
    samples.flags.writeable = False
    return samples
