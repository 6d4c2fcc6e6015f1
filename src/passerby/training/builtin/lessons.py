"""Scenes with their labels and the teacher's view of them, made once and kept in memory."""

from collections.abc import Iterator
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from passerby.training.builtin.scenes import SCENE_S, Mixer, Scenes
from passerby.training.yamnet import LOG_OFFSET, Yamnet

FEATURES = 256
SCENES_PER_DRAW = 8

_TAPS = (14, 22, 26)  # footsteps live in the middle layers
_LOWEST_LOGIT = -12.0  # how sure the teacher is of an absence matters little
_DRAWS_FOR_COMPONENTS = 128
_CACHED_SECONDS = 32  # the teacher is twice as fast while its maps fit a processor's cache


class Lessons(NamedTuple):
    """Everything has a leading `[scenes, seconds]`."""

    mel: Tensor
    audibility_db: Tensor
    known: Tensor
    """False where a track may hold people or vehicles that nobody has labelled."""
    features: Tensor
    """The principal components of YAMNet's inner layers."""
    logits: Tensor


class Library:
    """Keeps lessons in one block of memory, 3.5 GB for 100 h, which fills as training goes on."""

    def __init__(self, draws: Iterator[Lessons], most_scenes: int) -> None:
        first = next(draws)
        self._draws, self._scene_count = chain([first], draws), 0
        self._blocks = [part.new_empty(most_scenes + SCENES_PER_DRAW, *part.shape[1:]) for part in first]

    def grow_to(self, scene_count: int) -> None:
        while self._scene_count < scene_count:
            for block, part in zip(self._blocks, next(self._draws), strict=True):
                block[self._scene_count :][:SCENES_PER_DRAW] = part
            self._scene_count += SCENES_PER_DRAW

    def excerpts(self, count: int, length_s: int, rng: Generator) -> Lessons:
        """Random stretches of random scenes, as float32."""
        scenes = torch.from_numpy(rng.integers(self._scene_count, size=(count, 1)))
        seconds = torch.from_numpy(
            rng.integers(SCENE_S - length_s + 1, size=(count, 1)) + np.arange(length_s)
        )
        return Lessons(*(block[scenes, seconds].float() for block in self._blocks))


def taught(mixer: Mixer, teacher: Yamnet, scene_count: int, seed: int) -> Iterator[Lessons]:
    """At least `scene_count` new scenes. The first of them fix the principal components."""
    draws = (
        _heard(mixer.draw(SCENES_PER_DRAW, np.random.default_rng([seed, index, 1])), teacher)
        for index in range(-(-scene_count // SCENES_PER_DRAW))
    )
    first = list(islice(draws, _DRAWS_FOR_COMPONENTS))
    mean, components = _principal_components(torch.cat([draw.features for draw in first]))
    for draw in chain(first, draws):
        yield draw._replace(features=((draw.features.float() - mean) @ components).half())


def half_precision(device: torch.device) -> torch.autocast:
    """bfloat16, on processors where it is faster."""
    return torch.autocast(device.type, torch.bfloat16, enabled=fastest_type(device) == torch.bfloat16)


def fastest_type(device: torch.device) -> torch.dtype:
    faster = device.type == "cuda" or torch.backends.cpu.get_cpu_capability() == "AVX512"
    return torch.bfloat16 if faster else torch.float32


def _heard(scenes: Scenes, teacher: Yamnet) -> Lessons:
    """The teacher gets each second at the level where it hears best. Its features are not yet reduced."""
    shape, mel = scenes.audibility_db.shape[:2], scenes.magnitude_mel.flatten(0, 1)
    level = mel.square().mean(dim=(1, 2), keepdim=True).sqrt() + 1e-12
    log_mel = (mel / level + LOG_OFFSET).log().to(teacher.classifier.weight.dtype)
    parts = torch.split(log_mel, len(mel) if mel.is_cuda else _CACHED_SECONDS)
    passes = [teacher(part, _TAPS) for part in parts]
    return Lessons(
        scenes.power_mel.bfloat16(),
        scenes.audibility_db,
        scenes.known[:, None].expand(shape),
        torch.cat([torch.cat(taps, dim=1) for taps, _ in passes]).half().view(*shape, -1),
        torch.cat([logits for _, logits in passes]).clamp(min=_LOWEST_LOGIT).half().view(*shape, -1),
    )


def _principal_components(features: Tensor) -> tuple[Tensor, Tensor]:
    """The mean, and a projection whose outputs have a mean variance of 1."""
    features = features.flatten(0, 1).float()
    spread, mean = torch.std_mean(features, dim=0)
    spread += 0.3 * spread.mean()  # a unit that is nearly always off must not count as much as the rest
    scaled = (features - mean) / spread
    # PyTorch's own solver fails on the many units that are always off.
    covariance = (scaled.T @ scaled / len(scaled)).cpu().numpy()
    variances, directions = (torch.from_numpy(part).to(mean) for part in np.linalg.eigh(covariance))
    # Whitened half-way, so that the first few components, which are mostly traffic, don't drown the rest.
    gains = variances[-FEATURES:].clamp(min=1e-6) ** -0.25
    gains /= (gains.square() * variances[-FEATURES:]).mean().sqrt()
    return mean, directions[:, -FEATURES:] * gains / spread[:, None]
