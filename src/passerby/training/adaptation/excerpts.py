"""The stretches of a site's recordings that adaptation listens to, and their labels."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from passerby.arrays import Bools
from passerby.audio.file import AudioError, AudioFile
from passerby.audio.finding import find_audio
from passerby.audio.stream import Stream
from passerby.datasets.folders import TABLE_SUFFIXES, entries, find_locations
from passerby.datasets.intervals import read_interval_table
from passerby.datasets.opening import open_dataset
from passerby.datasets.recording import Dataset, Problem
from passerby.errors import PasserbyError
from passerby.progress import Progress
from passerby.training.corpus import join_datasets

EXCERPT_S = 300


@dataclass(frozen=True, eq=False)
class Excerpt:
    """Up to `EXCERPT_S` seconds of a stream."""

    stream: Stream
    first_s: int
    count_s: int
    recording: int | None = None
    """Its index among the labelled recordings, if it has labels."""


@dataclass(frozen=True, eq=False)
class Material:
    """What the user's paths hold."""

    streams: tuple[Stream, ...]
    """The audio that is in no labelled recording."""
    labelled: Dataset | None
    problems: tuple[Problem, ...]

    @classmethod
    def from_paths(cls, paths: Sequence[Path], use_labels: bool, progress: Progress) -> Self:
        """A path is audio, a folder of audio, or a labelled dataset, whose other audio is used too."""
        problems: list[Problem] = []
        roots = [root for path in paths for root in _label_roots(path, problems)] if use_labels else []
        datasets = [open_dataset(root, progress=progress) for root in dict.fromkeys(roots)]
        labelled = join_datasets(datasets) if datasets else None
        recordings = labelled.recordings if labelled else ()
        taken = {file.path.resolve() for each in recordings for file in each.stream.files}
        found = find_audio(path.parent if _is_table(path) else path for path in paths)
        streams = []
        for done, path in enumerate(found, 1):
            if path.resolve() not in taken:
                try:
                    streams.append(Stream((AudioFile.from_path(path),)))
                except AudioError as error:
                    problems.append(Problem(str(error), loses_data=True))
            progress("Reading headers", done, len(found))
        # A dataset's notes on audio without labels don't apply, since that audio is used here.
        problems += [each for each in (labelled.problems if labelled else ()) if each.loses_data]
        return cls(tuple(streams), labelled, tuple(dict.fromkeys(problems)))

    def excerpts(self, most_s: float, rng: np.random.Generator) -> list[Excerpt]:
        """About `most_s` seconds with labels, and as many without, each spread over all there is."""
        with_labels, without = [], [each for stream in self.streams for each in _tiles(stream)]
        for index, recording in enumerate(self.labelled.recordings if self.labelled else ()):
            valid = recording.labels.valid
            for tile in _tiles(recording.stream):
                if valid[tile.first_s : tile.first_s + tile.count_s].any():
                    with_labels.append(replace(tile, recording=index))
                else:
                    without.append(tile)
        return _spread(with_labels, most_s, rng) + _spread(without, most_s, rng)

    def truth(self, excerpt: Excerpt, radius_m: int) -> tuple[Bools, Bools]:
        """Which of the excerpt's seconds have a label, and which have people."""
        if self.labelled is None or excerpt.recording is None:
            return np.zeros(excerpt.count_s, bool), np.zeros(excerpt.count_s, bool)
        labels = self.labelled.recordings[excerpt.recording].labels.window(excerpt.first_s, excerpt.count_s)
        return labels.valid, labels.occupied(radius_m)


def _is_table(path: Path) -> bool:
    return path.suffix.lower() in TABLE_SUFFIXES and path.is_file()


def _label_roots(path: Path, problems: list[Problem]) -> Iterator[Path]:
    if _is_table(path) or (path.is_dir() and any(find_locations(path))):
        yield path.absolute()
    elif path.is_dir():
        for table in filter(_is_table, entries(path)):
            with suppress(PasserbyError):
                yield read_interval_table(table).path.absolute()
                continue
            problems.append(
                Problem(f"{table} was not taken for labels: if it holds some, give its path to see why not.")
            )


def _tiles(stream: Stream) -> Iterator[Excerpt]:
    for first_s in range(0, stream.second_count, EXCERPT_S):
        yield Excerpt(stream, first_s, min(EXCERPT_S, stream.second_count - first_s))


def _spread(excerpts: list[Excerpt], most_s: float, rng: np.random.Generator) -> list[Excerpt]:
    """One from each of some equal runs: a fixed step could fall on the same time of every day."""
    total_s = sum(each.count_s for each in excerpts)
    if total_s <= most_s:
        return excerpts
    runs = np.array_split(np.arange(len(excerpts)), int(np.ceil(len(excerpts) * most_s / total_s)))
    return [excerpts[rng.choice(run)] for run in runs]
