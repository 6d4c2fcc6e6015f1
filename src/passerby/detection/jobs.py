"""Spans in jobs of a useful size, whose results are kept so that a killed run resumes."""

import hashlib
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from passerby.arrays import Floats
from passerby.detection.scores import COLUMNS, Scores
from passerby.detection.spans import SPAN_S, Span, score_span
from passerby.parallel import Workers, check_visible
from passerby.storage import replacing

Problems = dict[Path, str]

_ANALYSIS_VERSION = 1  # raise it when the same audio and model would give other scores
_OVERHEAD_PER_SPAN_S = 2


class ScoreCache:
    """One small file of scores for each job, named by everything that decides them. It holds no sound."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._used: set[str] = set()

    def path_of(self, job: list[Span]) -> Path:
        scoring = job[0].scoring
        digest = hashlib.sha256(repr((_ANALYSIS_VERSION, replace(scoring, model_path=None))).encode())
        for span in job:
            files = [(str(file.path), file.version) for file in span.excerpt.files]
            digest.update(ascii((files, span.excerpt.skipped_frames, span.first_s, span.end_s)).encode())
        self._used.add(name := f"{digest.hexdigest()[:32]}.scores")
        return self._folder / name

    def prune(self) -> None:
        """Delete what this run didn't need."""
        for path in [*self._folder.glob("*.scores"), *self._folder.glob(".unfinished-*")]:
            if path.name not in self._used:
                path.unlink()


def score_spans(
    spans: Iterable[Span], workers: Workers, cache: ScoreCache | None, remote: bool = False
) -> Iterator[tuple[Scores, Problems]]:
    """Each span's scores, in order, with any trouble met in the files of its job."""
    waiting: deque[tuple[list[Span], Path | None]] = deque()

    def to_do() -> Iterator[list[Span]]:
        for job in _jobs(spans):
            path = cache.path_of(job) if cache else None
            waiting.append((job, path))
            size_bytes = 4 * len(COLUMNS) * sum(span.end_s - span.first_s for span in job)
            yield [] if path and path.is_file() and path.stat().st_size == size_bytes else job

    for values, problems in workers.map(_score_remotely if remote else _score, to_do()):
        job, path = waiting.popleft()
        if values is None:
            assert path
            values = np.fromfile(path, "<f4").reshape(len(COLUMNS), -1)
        elif path and not problems:  # a card that failed to read may read the next time
            with replacing(path) as scratch:
                scratch.write_bytes(values.astype("<f4").tobytes())
        ends = np.cumsum([span.end_s - span.first_s for span in job])
        for span, part in zip(job, np.split(values, ends[:-1], axis=1), strict=True):
            yield Scores.from_array(span.first_s, part), problems


def _jobs(spans: Iterable[Span]) -> Iterator[list[Span]]:
    job: list[Span] = []
    cost_s = 0
    for span in spans:
        # A job keeps to one folder, so that new files in one don't outdate the jobs of the next.
        if job and (
            cost_s + span.end_s - span.first_s > SPAN_S
            or span.excerpt.files[0].path.parts[:-1] != job[0].excerpt.files[0].path.parts[:-1]
        ):
            yield job
            job, cost_s = [], 0
        job.append(span)
        cost_s += span.end_s - span.first_s + _OVERHEAD_PER_SPAN_S
    if job:
        yield job


def _score(job: list[Span]) -> tuple[Floats | None, Problems]:
    problems: Problems = {}
    parts = [score_span(span, problems).to_array() for span in job]
    return (np.concatenate(parts, axis=1) if parts else None), problems


def _score_remotely(job: list[Span]) -> tuple[Floats | None, Problems]:
    check_visible(*{file.path for span in job for file in span.excerpt.files})
    return _score(job)
