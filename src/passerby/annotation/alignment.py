"""Each recording's offset and clock drift against a reference, from the marks that both hold."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np

from passerby.annotation.marks import MARGIN_S, Mark
from passerby.annotation.track import Track

DEFAULT_SEARCH_S = 900.0
CLEAR_FROM = 0.5
"""The lowest confidence at which an offset is given."""
MAX_DRIFT = 1e-3

# One mark at two recorders mostly scores over 0.8; two different sirens, horns or knocks, under 0.65.
_ALIKE_FROM, _ALIKE_FULLY = 0.55, 0.85
_TIMING_ERROR_S = 0.02
_SEPARATE_MARKS_S = 0.5
_LEAST_DRIFT_SPAN_S = 30.0
# Two marks from different spots differ by the sound's travel time, which over a short span looks like drift.
_LEAST_DRIFT_SPAN_SHARE = 1 / 3
_LEAST_END_WEIGHT = 0.1


@dataclass(frozen=True)
class Alignment:
    """How one recording's clock relates to the reference's. Without a clear mark, only `problem` is set."""

    path: Path
    offset_s: float | None = None
    """When the recording began on the reference's clock: positive if it was started later."""
    confidence: float = 0.0
    drift_ppm: float | None = None
    """Positive if its clock runs fast. None without a second mark."""
    mark_s: float | None = None
    end_mark_s: float | None = None
    problem: str | None = None

    @property
    def rate(self) -> float:
        """Seconds of the recording in one second of the reference."""
        return 1 + (self.drift_ppm or 0) / 1e6

    def on_reference_clock(self, time_s: float) -> float:
        return (self.offset_s or 0) + time_s / self.rate


@dataclass(frozen=True)
class _Match:
    """The claim that a mark of the reference and a mark of another track are one sound."""

    marks: tuple[Mark, Mark]
    other_s: float
    likeness: float
    """From 0, and 1 or more for marks that are as alike as one sound at two recorders."""

    @property
    def reference_s(self) -> float:
        return self.marks[0].onset_s

    @property
    def weight(self) -> float:
        return self.likeness * float(np.sqrt(self.marks[0].energy * self.marks[1].energy))

    def agrees_with(self, match: "_Match") -> bool:
        apart_s = self.reference_s - match.reference_s
        return abs(self.other_s - match.other_s - apart_s) <= _TIMING_ERROR_S + MAX_DRIFT * abs(apart_s)


def align(reference: Track, track: Track, search_s: float = DEFAULT_SEARCH_S) -> Alignment:
    """Match the marks in the first and last `search_s` of two tracks."""
    marks = reference.marks(reference.ends(search_s)), track.marks(track.ends(search_s))
    for each, found in zip((reference, track), marks, strict=True):
        if not found:
            return _unclear(track, f"no whistle or clap stands out in {each.path.name}")
    # Two recordings that are aligned by their marks were started within the searched time of each other.
    matches = [m for m in _matches(*marks) if abs(m.reference_s - m.other_s) <= search_s]
    if not matches:
        return _unclear(track, f"it shares no whistle or clap with {reference.path.name}")
    chosen = _best_set(matches)
    confidence = _confidence(chosen, matches)
    if confidence < CLEAR_FROM:
        return _unclear(
            track, f"its sounds match those of {reference.path.name} poorly, or in several ways", confidence
        )

    anchor = chosen[0]
    shared_end_s = min(reference.duration_s, track.duration_s + anchor.reference_s - anchor.other_s)
    late = [(shared_end_s - search_s, shared_end_s)]
    late_there = [
        (a + anchor.other_s - anchor.reference_s, b + anchor.other_s - anchor.reference_s) for a, b in late
    ]
    strong = [
        match
        for match in [*chosen, *_matches(reference.marks(late), track.marks(late_there))]
        if match.agrees_with(anchor) and match.weight >= _LEAST_END_WEIGHT * anchor.weight
    ]
    shared_s = shared_end_s - max(anchor.reference_s - anchor.other_s, 0)
    least_span_s = max(_LEAST_DRIFT_SPAN_S, _LEAST_DRIFT_SPAN_SHARE * shared_s)
    far = [match for match in strong if abs(match.reference_s - anchor.reference_s) >= least_span_s]
    if not far:
        return Alignment(track.path, anchor.reference_s - anchor.other_s, confidence, None, anchor.other_s)
    second = max(far, key=lambda match: match.weight * abs(match.reference_s - anchor.reference_s))
    first, last = sorted([anchor, second], key=lambda match: match.reference_s)
    rate = (last.other_s - first.other_s) / (last.reference_s - first.reference_s)
    offset_s = first.reference_s - first.other_s / rate
    return Alignment(track.path, offset_s, confidence, (rate - 1) * 1e6, first.other_s, last.other_s)


def align_alone(track: Track, reference_mark_s: float, search_s: float = DEFAULT_SEARCH_S) -> Alignment:
    """Put a track's one outstanding mark at a time that was read off a silent video."""
    marks = sorted(track.marks([(0, search_s)]), key=lambda mark: -mark.energy)
    if not marks:
        return _unclear(track, "no whistle or clap stands out in it")
    rivals = [mark.energy for mark in marks if abs(mark.time_s - marks[0].time_s) > MARGIN_S]
    confidence = 1 - (max(rivals, default=0) / marks[0].energy) ** 0.5
    if confidence < CLEAR_FROM:
        return _unclear(track, "several sounds in it could be the mark", confidence)
    return Alignment(track.path, reference_mark_s - marks[0].onset_s, confidence, None, marks[0].onset_s)


def _matches(reference_marks: Sequence[Mark], other_marks: Sequence[Mark]) -> list[_Match]:
    matches = []
    for one, other in product(reference_marks, other_marks):
        if one.kind == other.kind and one.likeness_at_most(other) > _ALIKE_FROM:
            similarity, other_s = one.compare(other)
            if similarity > _ALIKE_FROM:
                likeness = (similarity - _ALIKE_FROM) / (_ALIKE_FULLY - _ALIKE_FROM)
                matches.append(_Match((one, other), other_s, likeness))
    return sorted(matches, key=lambda match: -match.weight)


def _best_set(matches: list[_Match]) -> list[_Match]:
    """The heaviest set of matches that tell one offset, such as three claps, with the strongest first."""
    return max(
        ([m for m in matches[n:] if m.agrees_with(seed)] for n, seed in enumerate(matches[:100])), key=_weight
    )


def _weight(matches: list[_Match]) -> float:
    return math.hypot(*(match.weight for match in matches))


def _confidence(chosen: list[_Match], matches: list[_Match]) -> float:
    """Near 1 if the marks are alike, and no other offset explains the sounds nearly as well."""
    used = {mark for match in chosen for mark in match.marks}
    rivals = [match for match in matches if not used.issuperset(match.marks)]
    lead = 1 - (_weight(_best_set(rivals)) / _weight(chosen)) ** 2 if rivals else 1
    # Several marks add to the evidence, but one sound that was found twice does not.
    likenesses = [
        match.likeness
        for n, match in enumerate(chosen)
        if all(abs(match.reference_s - earlier.reference_s) >= _SEPARATE_MARKS_S for earlier in chosen[:n])
    ]
    return max(lead, 0) * min(math.hypot(*likenesses), 1)


def _unclear(track: Track, cause: str, confidence: float = 0.0) -> Alignment:
    remedy = "check that it heard the mark, and set --search to just cover when it was made"
    return Alignment(
        track.path, confidence=confidence, problem=f"{track.path} has no clear mark, as {cause}: {remedy}."
    )
