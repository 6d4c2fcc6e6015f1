"""What the built-in network learns: the scenes' labels, and what YAMNet hears in them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from lightning.pytorch import LightningModule
from torch import Tensor, nn
from torch.nn import functional

from passerby.training.builtin.network import EMBEDDING_SIZE, Encoder, make_head
from passerby.training.builtin.scenes import LABELS, Mixer
from passerby.training.yamnet import HUMAN_CLASSES, LOG_OFFSET, Yamnet

OUTPUTS = (*LABELS, "teacher")
"""The head's outputs in training. `teacher` is YAMNet's highest human logit, averaged over 5 s."""

_TAPS = (14, 22, 26)
_TAP_VALUES = 512 + 512 + 1024
_CLASSES = 521
_LOWEST_LOGIT = -12.0  # how sure the teacher is of an absence matters little


@dataclass(frozen=True)
class Schedule:
    """How much is trained. The defaults made the model that ships."""

    steps: int = 24_000
    scenes_per_step: int = 128
    tracks: int = 60_000
    synthetic_clips: int = 500
    epochs: int = 40
    """Training is saved after each."""
    passes: int = 1
    """How often an epoch goes through its scenes. Mixing and the teacher cost twice what learning does."""
    learning_rate: float = 3e-3
    weight_decay: float = 0.05
    teacher_weight: float = 1.0
    seed: int = 0


ON_A_CPU = Schedule(16_000, 8, tracks=10_000, synthetic_clips=150, epochs=8, passes=4, learning_rate=2e-3)


class Distillation(LightningModule):
    """A batch is only its number in the epoch: its scenes are mixed here, on the device, from the seed."""

    def __init__(self, schedule: Schedule, mixer: Mixer | None = None, teacher: Yamnet | None = None) -> None:
        super().__init__()
        self.schedule, self._mixer = schedule, mixer
        self._teachers = [teacher]  # in a list, to keep its weights out of the checkpoints
        self._lessons: list[Tensor] = []
        self.encoder, self.head = Encoder(), make_head(len(OUTPUTS))
        self.mimic = nn.Sequential(
            nn.Linear(EMBEDDING_SIZE - 1, 512), nn.ReLU(), nn.Linear(512, _TAP_VALUES + _CLASSES + 1)
        )
        self.standardise = nn.BatchNorm1d(_TAP_VALUES, eps=1e-2, affine=False)

    def configure_optimizers(self) -> Any:
        groups: list[dict[str, Any]] = [
            {"params": [value for value in self.parameters() if value.ndim > 1]},
            {"params": [value for value in self.parameters() if value.ndim <= 1], "weight_decay": 0.0},
        ]
        rate, steps = self.schedule.learning_rate, self.schedule.steps
        optimiser = torch.optim.AdamW(
            groups, rate, (0.9, 0.98), weight_decay=self.schedule.weight_decay, fused=True
        )
        decay = torch.optim.lr_scheduler.LambdaLR(
            optimiser, lambda step: max(min((step + 1) / (0.02 * steps), 1 - step / steps), 0)
        )
        return [optimiser], [{"scheduler": decay, "interval": "step"}]

    def training_step(self, batch: int) -> Tensor:
        rng = np.random.default_rng([self.schedule.seed, self.current_epoch, batch])
        mel, labels, known, taps, logits = self._lesson(batch, rng)
        human = logits[:, HUMAN_CLASSES].amax(dim=1)
        shape = labels.shape[:2]
        with self._half_precision():
            embeddings = self.encoder(mel.flatten(0, 1))
            guesses = self.mimic(embeddings[:, :-1]).float()
        tap_guesses, logit_guesses, human_guesses = guesses.split([_TAP_VALUES, _CLASSES, 1], dim=1)
        # The network's outputs start near 0, and the teacher's logits lie far below it.
        logit_guesses, human_guesses = 3 * logit_guesses - 8, 3 * human_guesses[:, 0] - 4
        imitation = (
            functional.mse_loss(tap_guesses, self.standardise(taps))
            + 0.2 * functional.huber_loss(logit_guesses, logits)
            + 0.2 * functional.huber_loss(logit_guesses[:, HUMAN_CLASSES], logits[:, HUMAN_CLASSES])
            + 0.3 * functional.huber_loss(human_guesses, human)
        )

        # The head hears each scene whole, and again in short pieces, as at the ends of files.
        pieces = torch.from_numpy(rng.random(shape) > rng.uniform(0.1, 0.6, (shape[0], 1)))
        first, last = np.sort(rng.integers(shape[1], size=(2, shape[0], 1)), axis=0)
        pieces &= torch.from_numpy((np.arange(shape[1]) >= first) & (np.arange(shape[1]) <= last))
        usable = torch.cat([torch.ones(shape), pieces.float()]).to(self.device, non_blocking=True)
        outputs = self.head(embeddings.view(*shape, -1).repeat(2, 1, 1), usable)
        smoothed = mean_of_five(human.view(shape).repeat(2, 1), usable)
        labels, known = labels.repeat(2, 1, 1), known.repeat(2)[:, None]
        weights = (usable * known).unsqueeze(2) * outputs.new_tensor([1.0, 0.3, 0.3, 0.3, 0.3])
        # Where nobody knows who is in a track, the teacher's view stands in for the label.
        labels[..., 0] = torch.where(
            known, labels[..., 0], torch.maximum(labels[..., 0], (smoothed + 2).sigmoid())
        )
        weights[..., 0] += 0.5 * self.schedule.teacher_weight * usable * ~known
        errors = functional.binary_cross_entropy_with_logits(outputs[..., :-1], labels, reduction="none")
        echo = functional.huber_loss(3 * outputs[..., -1] - 4, smoothed, reduction="none")
        imitation = imitation + 0.3 * (echo * usable).sum() / usable.sum()
        presence = 2 * (errors * weights).sum() / usable.sum()
        self.losses = presence.detach(), imitation.detach()
        loss: Tensor = presence + self.schedule.teacher_weight * imitation
        return loss

    def on_fit_start(self) -> None:
        assert self._teachers[0]
        for network in (self._teachers[0].to(self.device), self.encoder):
            network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    @torch.no_grad()
    def _lesson(self, batch: int, rng: np.random.Generator) -> list[Tensor]:
        """New scenes and what the teacher makes of them, or those of the epoch's first pass."""
        assert self._mixer
        fresh_count = -(-self.schedule.steps // (self.schedule.epochs * self.schedule.passes))
        if batch >= fresh_count:
            return [kept[batch % fresh_count] for kept in self._lessons]
        scenes = self._mixer.draw(self.schedule.scenes_per_step, rng)
        lesson = [scenes.power_mel, scenes.labels, scenes.known, *self._teach(scenes.magnitude_mel)]
        if self.schedule.passes > 1:
            # One block for all: thousands of lasting tensors among passing ones fragment the heap.
            self._lessons = self._lessons or [part.new_empty(fresh_count, *part.shape) for part in lesson]
            for kept, part in zip(self._lessons, lesson, strict=True):
                kept[batch] = part
        return lesson

    def _teach(self, magnitude_mel: Tensor) -> tuple[Tensor, Tensor]:
        """YAMNet's inner features and logits, with each second brought to the level where it hears best."""
        assert self._teachers[0]
        mel = magnitude_mel.flatten(0, 1)
        level = mel.square().mean(dim=(1, 2), keepdim=True).sqrt() + 1e-12
        with self._half_precision():
            taps, logits = self._teachers[0]((mel / level + LOG_OFFSET).log(), _TAPS)
        return torch.cat(taps, dim=1).float(), logits.float().clamp(min=_LOWEST_LOGIT)

    def _half_precision(self) -> torch.autocast:
        faster = self.device.type == "cuda" or torch.backends.cpu.get_cpu_capability() == "AVX512"
        return torch.autocast(self.device.type, torch.bfloat16, enabled=faster)


def mean_of_five(values: Tensor, usable: Tensor) -> Tensor:
    """The mean of the usable values among each second and its two neighbours on either side."""
    total, count = (functional.avg_pool1d(part, 5, 1, 2) for part in (values * usable, usable))
    return total / count.clamp(min=0.1)
