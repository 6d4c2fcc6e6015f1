"""What a model makes of a site's excerpts, as recorded and with people planted in them."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from passerby.arrays import Bools, Floats
from passerby.audio.frontend import FrontEnd
from passerby.detection.model import Model
from passerby.parallel import Workers
from passerby.progress import Progress
from passerby.simulation.sounds import Sounds
from passerby.training.adaptation.excerpts import Excerpt
from passerby.training.adaptation.planting import plant_people
from passerby.training.cache import encoder_digest

GAP_S = 10
"""Unusable seconds between excerpts, more than a correction reaches across."""

_SPEECH_BANDS = slice(6, 52)


@dataclass(frozen=True, eq=False)
class Heard:
    """Excerpts end to end, with one item for each second. The audio itself is not kept."""

    embeddings: Floats
    logit: Floats
    """Of presence, calibrated."""
    planted_embeddings: Floats
    planted_logit: Floats
    planted: Bools
    """A planted person can be heard."""
    usable: Bools
    timbre: Floats
    """The built-in encoder's embedding without its level, whichever model is adapted."""
    planted_timbre: Floats
    p_someone: Floats
    """The built-in model's probabilities of anyone, of a voice and of steps."""
    p_voice: Floats
    p_steps: Floats
    swing_db: Floats
    """How far the second's loudest 20 ms lie above its median, between about 300 Hz and 4.5 kHz."""

    @classmethod
    def from_excerpts(
        cls,
        excerpts: Sequence[Excerpt],
        model: Model,
        sounds: Sounds,
        seed: int,
        workers: Workers,
        progress: Progress,
        problems: dict[Path, str],
    ) -> Self:
        def hear(index: int) -> "Heard":
            return _hear(excerpts[index], model, sounds, np.random.default_rng([seed, index]), problems)

        parts = []
        for part in workers.map(hear, range(len(excerpts))):
            parts.append(part)
            progress("Listening", len(parts), len(excerpts))
        return cls(*(np.concatenate([getattr(part, each.name) for part in parts]) for each in fields(cls)))


def with_gap(values: NDArray[Any], model: Model) -> NDArray[Any]:
    """An excerpt's values and the zeros that follow them, up to the start of one of the model's windows."""
    gap_s = GAP_S + -(len(values) + GAP_S) % (model.info.window_s or 1)
    return np.concatenate([values, np.zeros((gap_s, *values.shape[1:]), values.dtype)])


def _hear(
    excerpt: Excerpt,
    model: Model,
    sounds: Sounds,
    rng: np.random.Generator,
    problems: dict[Path, str],
) -> Heard:
    remove_dc = model.info.front_end.remove_dc
    batches = list(excerpt.stream.read_seconds(excerpt.first_s, excerpt.count_s, None, remove_dc, problems))
    samples = np.concatenate([batch.samples for batch in batches])
    usable = np.concatenate([batch.usable for batch in batches])
    mixed, planted = plant_people(samples, sounds, rng)
    embeddings, planted_embeddings = (_embedded(model, each, usable) for each in (samples, mixed))
    judge = Model.load()
    timbre, planted_timbre = embeddings, planted_embeddings
    if encoder_digest(model) != encoder_digest(judge):
        timbre, planted_timbre = (_embedded(judge, each, usable) for each in (samples, mixed))
    opinions = dict(zip(judge.info.outputs, judge.probabilities(judge.logits(timbre, usable)).T, strict=True))
    columns = (
        embeddings,
        _presence(model, embeddings, usable),
        planted_embeddings,
        _presence(model, planted_embeddings, usable),
        planted & usable,
        usable,
        timbre[:, :-1],
        planted_timbre[:, :-1],
        opinions["pedestrian"],
        opinions["voice"],
        opinions["steps"],
        _swing_db(samples),
    )
    return Heard(*(with_gap(column, model) for column in columns))


def _embedded(model: Model, samples: Floats, usable: Bools) -> Floats:
    return np.where(usable[:, None], model.embed(samples), np.float32(0))


def _swing_db(samples: Floats) -> Floats:
    power = (
        FrontEnd().mel(samples)[..., _SPEECH_BANDS].sum(axis=2).reshape(len(samples), -1, 2).sum(axis=2)
        + 1e-20
    )
    return np.asarray(10 * np.log10(power.max(axis=1) / np.median(power, axis=1)))


def _presence(model: Model, embeddings: Floats, usable: Bools) -> Floats:
    name = model.info.pedestrian_output()
    logit: Floats = model.logits(embeddings, usable)[:, model.info.outputs.index(name)]
    fit = model.info.calibration.get(name)
    return logit * np.float32(fit.scale) + np.float32(fit.bias) if fit else logit
