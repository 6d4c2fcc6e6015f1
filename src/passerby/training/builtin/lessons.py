"""Scenes with their labels and the teacher's view of them, made once and kept in memory."""

from collections.abc import Iterator
from itertools import chain, count, islice
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from passerby.training.builtin.scenes import Mixer
from passerby.training.builtin.tracks import SCENE_S
from passerby.training.yamnet import LOG_OFFSET, Yamnet

FEATURES = 256
SCENES_PER_DRAW = 8

_TAPS = (14, 22, 26)  # footsteps live in the middle layers
_LOWEST_LOGIT = -12.0  # how sure the teacher is of an absence matters little
_DRAWS_FOR_COMPONENTS = 128


class Lessons(NamedTuple):
    """Everything has a leading `[scenes, seconds]`."""

    mel: Tensor
    labels: Tensor
    known: Tensor
    """False where a track may hold people or vehicles that nobody has labelled."""
    features: Tensor
    """YAMNet's inner layers; once in a `Library`, their principal components."""
    logits: Tensor


class Library:
    """Keeps lessons in one block of memory, 5 GB for 100 h, which fills as training goes on."""

    def __init__(self, draws: Iterator[Lessons], most_scenes: int) -> None:
        first = list(islice(draws, min(_DRAWS_FOR_COMPONENTS, -(-most_scenes // SCENES_PER_DRAW))))
        self._mean, self._components = _principal_components(torch.cat([draw.features for draw in first]))
        self._draws, self._scene_count = map(self._reduced, chain(first, draws)), 0
        room = most_scenes + SCENES_PER_DRAW
        self._blocks = [part.new_empty(room, *part.shape[1:]) for part in self._reduced(first[0])]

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

    def _reduced(self, draw: Lessons) -> Lessons:
        return draw._replace(features=((draw.features.float() - self._mean) @ self._components).half())


def taught(mixer: Mixer, teacher: Yamnet, seed: int) -> Iterator[Lessons]:
    """New scenes without end. The teacher gets each second at the level where it hears best."""
    for index in count():
        scenes = mixer.draw(SCENES_PER_DRAW, np.random.default_rng([seed, index]))
        shape, mel = scenes.labels.shape[:2], scenes.magnitude_mel.flatten(0, 1)
        level = mel.square().mean(dim=(1, 2), keepdim=True).sqrt() + 1e-12
        with half_precision(mel.device):
            taps, logits = teacher((mel / level + LOG_OFFSET).log(), _TAPS)
        yield Lessons(
            scenes.power_mel.bfloat16(),
            scenes.labels,
            scenes.known[:, None].expand(shape),
            torch.cat(taps, dim=1).half().view(*shape, -1),
            logits.clamp(min=_LOWEST_LOGIT).half().view(*shape, -1),
        )


def half_precision(device: torch.device) -> torch.autocast:
    """bfloat16, on processors where it is faster."""
    faster = device.type == "cuda" or torch.backends.cpu.get_cpu_capability() == "AVX512"
    return torch.autocast(device.type, torch.bfloat16, enabled=faster)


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
