"""What the built-in network learns: the scenes' labels, and what YAMNet hears in them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from lightning.pytorch import LightningModule
from torch import Tensor, nn
from torch.nn import functional

from passerby.training.builtin.lessons import FEATURES, Library, half_precision
from passerby.training.builtin.network import EMBEDDING_SIZE, Encoder, make_head
from passerby.training.builtin.optimiser import OrthogonalAdam
from passerby.training.builtin.scenes import LABELS, SCENE_S
from passerby.training.yamnet import HUMAN_CLASSES, VEHICLE_CLASSES, WEATHER_CLASSES

_ECHOES = {"echo_human": HUMAN_CLASSES, "echo_vehicle": VEHICLE_CLASSES, "echo_weather": WEATHER_CLASSES}
OUTPUTS = (*LABELS, *_ECHOES)
"""The head's outputs in training. An echo follows YAMNet's highest logit of some classes, over 5 s."""

_CLASSES = 521
# For each of `LABELS`: its weight, and the audibility at which it begins to rise. It is 1 at 8 dB more.
_LABEL_WEIGHTS = (1.0, 0.3, 0.3, 0.3, 0.3)
_AUDIBLE_FROM_DB = (-19.0, -9.0, -7.0, -19.0, -19.0)
_AUDIBLE_SPAN_DB = 8.0
_ECHO_WEIGHTS = (0.3, 0.05, 0.05)
_EXCERPTS_S = (SCENE_S, SCENE_S // 2, SCENE_S // 2, SCENE_S // 4)  # short ones bring more scenes to a step


@dataclass(frozen=True)
class Schedule:
    """How much is trained. The defaults made the model that ships."""

    steps: int = 11_000
    seconds_per_step: int = 512
    scenes: int = 64_000
    tracks: int = 4_000
    synthetic_clips: int = 300
    epochs: int = 20
    """Training is saved after each."""
    learning_rate: float = 4e-3
    weight_decay: float = 0.1
    teacher_weight: float = 3.0
    seed: int = 0


class Distillation(LightningModule):
    """A batch is only its number in the epoch: its excerpts are drawn here, from the seed."""

    def __init__(self, schedule: Schedule, library: Library) -> None:
        super().__init__()
        self.schedule, self._library = schedule, library
        self.encoder, self.head = Encoder(), make_head(len(OUTPUTS))
        self.encoder.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.mimic = nn.Sequential(
            nn.Linear(EMBEDDING_SIZE - 1, 384),
            nn.BatchNorm1d(384),
            nn.ReLU(),
            nn.Linear(384, FEATURES + _CLASSES + len(_ECHOES)),
        )

    def configure_optimizers(self) -> Any:
        ends = self.encoder.layers[0], self.head.exit, self.mimic[-1]
        optimiser = OrthogonalAdam(self, ends, self.schedule.learning_rate, self.schedule.weight_decay)
        steps = self.schedule.steps
        decay = torch.optim.lr_scheduler.LambdaLR(
            optimiser, lambda step: max(min((step + 1) / (0.02 * steps), 1 - step / steps), 0)
        )
        return [optimiser], [{"scheduler": decay, "interval": "step"}]

    def on_train_epoch_start(self) -> None:
        """New scenes join during the first half of training, so that it starts, and is saved, early."""
        share = min(0.25 + 1.5 * self.current_epoch / self.schedule.epochs, 1)
        self._library.grow_to(round(share * self.schedule.scenes))

    def training_step(self, batch: int) -> Tensor:
        rng = np.random.default_rng([self.schedule.seed, self.current_epoch, batch])
        length_s = _EXCERPTS_S[batch % len(_EXCERPTS_S)]
        lessons = self._library.excerpts(self.schedule.seconds_per_step // length_s, length_s, rng)
        with half_precision(self.device):
            embeddings = self.encoder(lessons.mel.flatten(0, 1))
            guesses = self.mimic(embeddings[:, :-1]).float().unflatten(0, (-1, length_s))
        features, logits, highest_guess = guesses.split([FEATURES, _CLASSES, len(_ECHOES)], dim=2)
        # The network's outputs start near 0, and the teacher's logits lie far below it.
        logits = 3 * logits - 8
        highest = torch.stack([lessons.logits[..., each].amax(dim=2) for each in _ECHOES.values()], dim=2)
        echo_weights = highest.new_tensor(_ECHO_WEIGHTS)
        imitation = (
            functional.mse_loss(features, lessons.features)
            + 0.2 * functional.huber_loss(logits, lessons.logits)
            + 0.2 * functional.huber_loss(logits[..., HUMAN_CLASSES], lessons.logits[..., HUMAN_CLASSES])
            + (_echo_errors(highest_guess, highest) @ echo_weights).mean()
        )

        # The head hears each excerpt whole, and again in pieces, as at the ends of files.
        shape = lessons.known.shape
        first, last = np.sort(rng.integers(length_s, size=(2, shape[0], 1)), axis=0)
        pieces = (rng.random(shape) > 0.1) & (np.arange(length_s) >= first) & (np.arange(length_s) <= last)
        usable = torch.cat([torch.ones(shape), torch.from_numpy(pieces).float()]).to(self.device)
        outputs = self.head(embeddings.view(*shape, -1).repeat(2, 1, 1), usable)
        label_guess, echo_guess = outputs.split([len(LABELS), len(_ECHOES)], dim=2)
        smoothed = _mean_of_five(highest.repeat(2, 1, 1), usable)
        labels = (lessons.audibility_db - outputs.new_tensor(_AUDIBLE_FROM_DB)) / _AUDIBLE_SPAN_DB
        labels, known = labels.clamp(0, 1).repeat(2, 1, 1), lessons.known.repeat(2, 1)
        weights = (usable * known).unsqueeze(2) * outputs.new_tensor(_LABEL_WEIGHTS)
        # Where nobody knows who is in a track, the teacher's view stands in for the label.
        labels[..., 0] = torch.maximum(labels[..., 0], (1 - known) * (smoothed[..., 0] + 2).sigmoid())
        weights[..., 0] += 0.5 * min(self.schedule.teacher_weight, 1) * usable * (1 - known)
        errors = functional.binary_cross_entropy_with_logits(label_guess, labels, reduction="none")
        presence = 2 * (errors * weights).sum() / usable.sum()
        echo = (_echo_errors(echo_guess, smoothed) @ echo_weights * usable).sum() / usable.sum()
        loss: Tensor = presence + self.schedule.teacher_weight * (imitation + echo)
        return loss


def _echo_errors(guesses: Tensor, logits: Tensor) -> Tensor:
    return functional.huber_loss(3 * guesses - 4, logits, reduction="none")


def _mean_of_five(values: Tensor, usable: Tensor) -> Tensor:
    """The mean of the usable values among each second and its two neighbours on either side."""
    mask = usable.unsqueeze(1)
    total, count = (functional.avg_pool1d(part, 5, 1, 2) for part in (values.transpose(1, 2) * mask, mask))
    return (total / count.clamp(min=0.1)).transpose(1, 2)
