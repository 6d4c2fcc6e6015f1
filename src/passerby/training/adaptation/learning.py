"""Training a shift on one site."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import logit as to_logit
from torch import Tensor, nn
from torch.nn import functional

from passerby.arrays import Bools, Ints
from passerby.detection.model_info import ModelInfo
from passerby.training.adaptation.correction import Shift
from passerby.training.adaptation.hearing import Heard
from passerby.training.recipes.base import weighted_mean

STEPS = 400

_CROPS, _CROP_S = 24, 30
_LEARNING_RATE = 4e-3
_EMPTY_PROBABILITY = 0.04
_KEPT_OF_BACKGROUND = 0.15  # of its logit's excess, so that faint people in it still rank above the rest
_PLANTED_WEIGHT = 2.0


@dataclass(frozen=True, eq=False)
class Lesson:
    """Which of `Heard`'s seconds teach what."""

    taught: Bools
    """The others are never learned from."""
    background: Bools
    labelled: Bools
    occupied: Bools


def learn_shift(heard: Heard, lesson: Lesson, info: ModelInfo, seed: int) -> Shift:
    """Lower the background, follow any labels, and leave planted people and all other seconds as they are."""
    rng = np.random.default_rng(seed)
    masks = (lesson.taught, lesson.taught & lesson.background, lesson.taught & lesson.labelled)
    pools = [np.flatnonzero(mask) for mask in masks if mask.any()]
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        shift = Shift(torch.from_numpy(heard.embeddings[pools[0]]), may_rise=bool(lesson.labelled.any()))
        # Labels may ask another question than the model answers, which is calibration's to settle.
        recalibration = nn.Parameter(torch.tensor([1.0, 0.0]))
        groups: Any = [{"params": shift.parameters()}, {"params": [recalibration], "lr": 0.05}]
        optimiser = torch.optim.AdamW(groups, _LEARNING_RATE, fused=True)
        decay = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, STEPS)
        for _ in range(STEPS):
            centres = np.concatenate([rng.choice(pool, _CROPS // len(pools)) for pool in pools])
            at = _crops(centres, len(heard.usable), info.window_s)
            optimiser.zero_grad()
            torch.autograd.backward(_loss(shift, recalibration, heard, lesson, at, info.threshold()))
            optimiser.step()
            decay.step()
    return shift.eval()


def _crops(centres: Ints, total_s: int, window_s: int | None) -> Ints:
    firsts = centres - centres % window_s if window_s else (centres - _CROP_S // 2).clip(0, total_s - _CROP_S)
    return np.asarray(np.add.outer(firsts, np.arange(window_s or _CROP_S)))


def _loss(
    shift: Shift, recalibration: Tensor, heard: Heard, lesson: Lesson, at: Ints, threshold: float
) -> Tensor:
    def cut(values: NDArray[Any]) -> Tensor:
        return torch.from_numpy(values[at]).float()

    def error(logit: Tensor, target: Tensor, weights: Tensor) -> Tensor:
        errors = functional.binary_cross_entropy_with_logits(logit, target, reduction="none")
        return weighted_mean(errors, weights * cut(lesson.taught))

    before, planted_before = cut(heard.logit), cut(heard.planted_logit)
    after = before + shift(cut(heard.embeddings), cut(heard.usable))
    planted_after = planted_before + shift(cut(heard.planted_embeddings), cut(heard.usable))
    excess = (before - float(to_logit(min(_EMPTY_PROBABILITY, threshold / 3)))).relu()
    background, labelled = cut(lesson.background), cut(lesson.labelled)
    return (
        error(after, (before - (1 - _KEPT_OF_BACKGROUND) * excess).sigmoid(), background * (1 - labelled))
        + error(after, before.sigmoid(), (1 - background) * (1 - labelled))
        + _PLANTED_WEIGHT * error(planted_after, planted_before.sigmoid(), cut(heard.planted))
        + error(after * recalibration[0] + recalibration[1], cut(lesson.occupied), labelled)
    )
