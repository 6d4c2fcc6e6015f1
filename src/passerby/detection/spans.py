"""Long audio as jobs of a quarter of an hour, which any worker can score in any order."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from numpy.typing import ArrayLike

from passerby.audio.frontend import SAMPLE_RATE_HZ
from passerby.audio.seconds import RESAMPLER_DELAY_S
from passerby.audio.stream import Stream
from passerby.detection.detector import Detector, check_sample_rate, checked_frames
from passerby.detection.model import BUILT_IN_PATH, Model
from passerby.detection.scores import Scorer, Scores
from passerby.errors import PasserbyError
from passerby.parallel import open_workers

SPAN_S = 900
"""Fixed, so that the results can't depend on the number of workers."""
_SPAN_OVER_PAST = 3


@dataclass(frozen=True)
class Scoring:
    """Which model scores, and how. It is small enough to travel to a cluster's workers."""

    model_path: Path | None
    model_sha256: str
    radius_m: int | None = None
    channel: int | None = None
    device: str = "cpu"

    @classmethod
    def from_model(cls, model: Model, radius_m: int | None = None, channel: int | None = None) -> "Scoring":
        model.info.pedestrian_output(radius_m)
        # A worker has its own copy of the built-in model, wherever it is installed.
        path = None if model.path == BUILT_IN_PATH else model.path
        return cls(path, model.sha256, radius_m, channel, model.device)

    def load(self) -> Model:
        """The model, on whichever machine runs the job."""
        model = Model.load(self.model_path, self.device)
        if model.sha256 != self.model_sha256:
            raise PasserbyError(
                f"{model.path} is not the model that this run began with: give every worker the same one."
            )
        return model


@dataclass(frozen=True)
class Span:
    """Some seconds of a stream, with the files that hold them and their context."""

    excerpt: Stream
    excerpt_from_s: int
    first_s: int
    end_s: int
    scoring: Scoring


def _span_s(model: Model) -> int:
    """Each job hears its past again, so a model with a long memory gets longer jobs."""
    return SPAN_S * (1 + _SPAN_OVER_PAST * model.info.past_s // SPAN_S)


def spans_of(stream: Stream, model: Model, scoring: Scoring, seconds: range | None = None) -> Iterator[Span]:
    """Jobs that together score each of these seconds of `stream` once; by default, all of them."""
    seconds = range(stream.second_count) if seconds is None else seconds
    span_s = _span_s(model)
    for first_s in seconds[::span_s]:
        end_s = min(first_s + span_s, seconds.stop)
        from_s, to_s = model.info.context(first_s, end_s)
        from_s = max(from_s - RESAMPLER_DELAY_S, 0)
        yield Span(stream.excerpt(from_s, to_s + RESAMPLER_DELAY_S), from_s, first_s, end_s, scoring)


def score_span(span: Span, problems: dict[Path, str] | None = None) -> Scores:
    """Score a span exactly as a detector that had heard the whole stream would.

    `problems` collects each file's trouble. Without it, an unreadable file raises an error.
    """
    model = span.scoring.load()
    from_s, to_s = model.info.context(span.first_s, span.end_s)
    scorer = Scorer(model, span.scoring.radius_m, from_s)
    for seconds in span.excerpt.read_seconds(
        from_s - span.excerpt_from_s,
        to_s - from_s,
        span.scoring.channel,
        model.info.front_end.remove_dc,
        problems,
    ):
        scorer.add(seconds)
    return scorer.take(ended=True)[span.first_s - from_s : span.end_s - from_s]


def score_samples(
    samples: ArrayLike,
    model: Model,
    sample_rate_hz: int = SAMPLE_RATE_HZ,
    *,
    channel: int | None = None,
    radius_m: int | None = None,
    workers: int | None = None,
) -> Scores:
    """Score audio that is in memory, on all cores if it is long."""
    frames, rate_hz, span_s = checked_frames(samples), check_sample_rate(sample_rate_hz), _span_s(model)

    def score(first_s: int) -> Scores:
        from_s, to_s = model.info.context(first_s, first_s + span_s)
        from_s = max(from_s - (model.info.window_s or RESAMPLER_DELAY_S), 0)
        part = frames[from_s * rate_hz : (to_s + RESAMPLER_DELAY_S) * rate_hz]
        detector = Detector(model, sample_rate_hz=rate_hz, channel=channel, radius_m=radius_m)
        scores = Scores.join([detector.feed(part), detector.finish()])
        return replace(scores, first_s=from_s)[first_s - from_s : first_s - from_s + span_s]

    firsts_s = range(0, max(len(frames) // rate_hz, 1), span_s)
    if len(firsts_s) == 1:
        return score(0)
    with open_workers(workers) as pool:
        return Scores.join(list(pool.map(score, firsts_s)))
