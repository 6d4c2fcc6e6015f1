"""Events as label files, for checking them by ear in Audacity or Raven."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path, PurePosixPath
from typing import Literal, NamedTuple

from passerby.audio.frontend import SAMPLE_RATE_HZ
from passerby.detection.folder import EVENTS, FILES, Manifest
from passerby.detection.reading import read_result, result_blocks
from passerby.errors import PasserbyError

Editor = Literal["audacity", "raven"]

_SUFFIXES = {"audacity": ".txt", "raven": ".Table.1.selections.txt"}
_RAVEN_HEADER = (
    "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\t"
    "Low Freq (Hz)\tHigh Freq (Hz)\tAnnotation\tScore\n"
)


class Label(NamedTuple):
    begin_s: int
    end_s: int
    peak_p: float


def export_events(folder: Path | str, editors: Sequence[Editor] = ("audacity", "raven")) -> list[Path]:
    """Write a label file for each recording with events, under `DIR/audacity` and `DIR/raven`.

    The files of an earlier export that no longer have events are emptied.
    """
    folder = Path(folder)
    if Manifest.of(folder).source == "listen":
        raise PasserbyError(
            f"{folder} comes from `listen`, which keeps no audio to label: export from `detect`."
        )
    written = []
    for stem, labels in _labels_by_stem(folder):
        for editor in editors:
            path = folder / editor / f"{stem}{_SUFFIXES[editor]}"
            if labels or path.exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(_audacity(labels) if editor == "audacity" else _raven(labels), "ascii")
            written += [path] * bool(labels)
    return written


def _labels_by_stem(folder: Path) -> Iterator[tuple[str, list[Label]]]:
    """An event that runs over the end of a file goes on in the recorder's next one."""
    files = read_result(folder, FILES).select("recorder", "file", "seconds").rows()
    lengths_s = {(recorder, file): seconds or 0 for recorder, file, seconds in files}
    following = {one: other for one, other in pairwise(lengths_s) if one[0] == other[0]}
    labels: dict[tuple[str, str], list[Label]] = defaultdict(list)
    for block in result_blocks(folder, EVENTS):
        for recorder, file, begin_s, _, duration_s, peak_p in block.iter_rows():
            source, end_s = (recorder, file), begin_s + duration_s
            while source in following and end_s > (length_s := lengths_s[source]):
                labels[source] += [Label(begin_s, length_s, peak_p)] * (begin_s < length_s)
                source, begin_s, end_s = following[source], 0, end_s - length_s
            labels[source].append(Label(begin_s, end_s, peak_p))
    taken: dict[str, int] = defaultdict(int)
    for recorder, file in {**lengths_s, **labels}:
        stem = f"{_harmless(recorder)}/{_harmless(PurePosixPath(file).stem)}"
        taken[stem.casefold()] += 1
        repeat = taken[stem.casefold()]
        yield (stem if repeat == 1 else f"{stem}~{repeat}"), labels[recorder, file]


def _harmless(name: str) -> str:
    """A name that stays inside its folder on any system."""
    return re.sub(r'[<>:"/\\|?*~\x00-\x1f]|^\.|[. ]$', "_", name)


def _audacity(labels: list[Label]) -> str:
    return "".join(f"{begin:.6f}\t{end:.6f}\tpedestrian {peak:.2f}\n" for begin, end, peak in labels)


def _raven(labels: list[Label]) -> str:
    rows = (
        f"{number}\tSpectrogram 1\t1\t{begin:.1f}\t{end:.1f}\t"
        f"0.0\t{SAMPLE_RATE_HZ / 2:.1f}\tpedestrian\t{peak:.3f}\n"
        for number, (begin, end, peak) in enumerate(labels, 1)
    )
    return _RAVEN_HEADER + "".join(rows)
