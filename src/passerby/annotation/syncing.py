"""Aligning the recorders of one location with each other and with its camera."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from passerby.annotation.alignment import DEFAULT_SEARCH_S, Alignment, align, align_alone
from passerby.annotation.track import Track
from passerby.annotation.video import VIDEO_SUFFIXES
from passerby.audio.finding import AUDIO_SUFFIXES
from passerby.datasets.folders import entries
from passerby.errors import PasserbyError
from passerby.progress import Progress, silent

MAX_SEARCH_S = 6 * 3600

_TYPICAL_DRIFT = 50e-6
_NOTABLE_SLIP_S = 0.25


@dataclass(frozen=True)
class Synchronisation:
    """One alignment for each path, in the order given. A path that can't be read has no track."""

    alignments: tuple[Alignment, ...]
    tracks: tuple[Track | None, ...]
    follows_video: bool
    """Whether offsets count from a video's first picture, as labels do."""

    @property
    def problems(self) -> list[str]:
        return [each.problem for each in self.alignments if each.problem]

    @property
    def notes(self) -> list[str]:
        """A sentence for each recording that is long enough for its unmeasured drift to matter."""
        return [
            f"{each.path} has no second mark, so its drift is unknown: a typical clock may be "
            f"{slip_s:.1f} s off by its end. Make a mark at both ends of a long recording."
            for track, each in zip(self.tracks, self.alignments, strict=True)
            if track and each.offset_s and each.drift_ppm is None
            if (slip_s := _TYPICAL_DRIFT * track.duration_s) >= _NOTABLE_SLIP_S
        ]

    @property
    def has_aligned_recorder(self) -> bool:
        pairs = zip(self.tracks, self.alignments, strict=True)
        return any(track and not track.has_pictures and each.offset_s is not None for track, each in pairs)

    def table(self) -> pl.DataFrame:
        digits = {"offset_s": 4, "confidence": 2, "drift_ppm": 1, "mark_s": 3, "end_mark_s": 3}
        numbers = {
            name: pl.Series([getattr(each, name) for each in self.alignments], dtype=pl.Float64).round(places)
            for name, places in digits.items()
        }
        problems = pl.Series([each.problem for each in self.alignments], dtype=pl.String)
        return pl.DataFrame(
            {"path": [str(each.path) for each in self.alignments], **numbers, "problem": problems}
        )


def sync(
    paths: Sequence[Path],
    *,
    search_s: float = DEFAULT_SEARCH_S,
    video_mark_s: float | None = None,
    channel: int | None = None,
    progress: Progress = silent,
) -> Synchronisation:
    """Find each recording's offset from the first video, or from the first path if there is no video.

    Each path is one recorder or camera: a file, or a folder of consecutive files. A folder given alone
    holds one such path in each entry. For a silent video, `video_mark_s` says when it shows the first mark.
    """
    if not 1 <= search_s <= MAX_SEARCH_S:
        raise PasserbyError(
            f"A search of {search_s:g} s is not from 1 s to {MAX_SEARCH_S // 3600} h: change --search."
        )
    paths = _one_path_for_each_track(paths, least=2 if video_mark_s is None else 1)
    tracks: dict[Path, Track] = {}
    results: dict[Path, Alignment] = {}
    for path in paths:
        try:
            tracks[path] = Track.from_path(path, channel)
        except PasserbyError as error:
            results[path] = Alignment(path, problem=str(error))
    camera = next((track for track in tracks.values() if track.has_pictures), None)
    if video_mark_s is None and camera and not camera.stream.files:
        raise PasserbyError(
            f"{camera.path} has no sound: give --video-mark, the time at which it shows the mark."
        )
    heard = [track for track in tracks.values() if video_mark_s is None or track is not camera]
    if len(heard) < (2 if video_mark_s is None else 1):
        raise PasserbyError(
            next((r.problem for r in results.values() if r.problem), "There is no recorder: give one.")
        )
    # Labels need the camera's clock. Otherwise a first recorder that missed the mark gives way to the next.
    references = [camera] if camera in heard else heard
    trials = (_align_all(reference, heard, search_s, progress) for reference in references)
    found = next(trials)
    if not found[0].confidence:
        found = next((trial for trial in trials if trial[0].confidence), found)
    reference = tracks[found[0].path]
    if video_mark_s is not None:
        found = _on_video_clock(found, reference, video_mark_s, search_s)
        if camera:
            found.append(Alignment(camera.path, 0.0, 1.0, mark_s=video_mark_s))
    results |= {each.path: each for each in found}
    follows_video = camera is not None or video_mark_s is not None
    return Synchronisation(
        tuple(results[path] for path in paths), tuple(map(tracks.get, paths)), follows_video
    )


def _one_path_for_each_track(paths: Sequence[Path], least: int) -> list[Path]:
    for path in paths:
        if not path.exists():
            raise PasserbyError(f"There is nothing at {path}: check the path, and that the card is mounted.")
    if len(paths) == 1 < least and paths[0].is_dir():
        paths = [
            p for p in entries(paths[0]) if p.is_dir() or p.suffix.lower() in AUDIO_SUFFIXES + VIDEO_SUFFIXES
        ]
    distinct = list({path.resolve(): path for path in paths}.values())
    if len(distinct) < least:
        raise PasserbyError(
            "There is nothing to align: give two or more recordings, one path for each recorder."
        )
    return distinct


def _align_all(
    reference: Track, tracks: Sequence[Track], search_s: float, progress: Progress
) -> list[Alignment]:
    """The reference's own row, then the others'."""
    found, others = [], [track for track in tracks if track is not reference]
    for done, track in enumerate(others):
        progress("Finding marks", done, len(others))
        found.append(align(reference, track, search_s))
    clear = [each for each in found if each.offset_s is not None]
    if not clear:
        return [Alignment(reference.path, 0.0), *found]
    best = max(clear, key=lambda each: (each.end_mark_s is not None, each.confidence))
    first_s, last_s = (
        None if at_s is None else best.on_reference_clock(at_s) for at_s in (best.mark_s, best.end_mark_s)
    )
    drift_ppm = None if last_s is None else 0.0
    return [Alignment(reference.path, 0.0, best.confidence, drift_ppm, first_s, last_s), *found]


def _on_video_clock(
    found: list[Alignment], reference: Track, video_mark_s: float, search_s: float
) -> list[Alignment]:
    own = found[0]
    if own.mark_s is None:
        own = align_alone(reference, video_mark_s, search_s)
    if own.mark_s is None:
        return [own, *found[1:]]
    shift_s = video_mark_s - own.mark_s
    others = [
        each if each.offset_s is None else replace(each, offset_s=each.offset_s + shift_s)
        for each in found[1:]
    ]
    return [replace(own, offset_s=shift_s), *others]
