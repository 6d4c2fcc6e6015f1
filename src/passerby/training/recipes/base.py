"""What a recipe decides: the head, the batches, the loss, and what the model file says."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from passerby.arrays import Floats
from passerby.training.corpus import Batch, Corpus, Windows


class Validation(NamedTuple):
    """A head's logits beside the labels, with one row for each validation second."""

    logits: Floats
    people: Floats
    vehicle: Floats


class Recipe(ABC):
    """A way to train a network on one corpus."""

    corpus: Corpus
    batch_size: int
    steps_per_epoch: int
    gradient_clip: float | None = None
    averaged_share: float = 0.0
    """The share of an epoch over which weights are averaged before they are validated. 0 for none."""

    @abstractmethod
    def network(self) -> nn.Module:
        """The network as training begins."""

    @abstractmethod
    def optimiser(self, network: nn.Module) -> torch.optim.Optimizer: ...

    def learning_rate_factor(self, done_share: float) -> float:
        return 1.0

    @abstractmethod
    def draw(self, rng: np.random.Generator) -> Windows:
        """The windows of one epoch, `batch_size` for each step. The last step may have fewer."""

    def training_batch(self, windows: Windows) -> Batch:
        return self.corpus.batch(windows, "train")

    @abstractmethod
    def validation_steps(self) -> int: ...

    @abstractmethod
    def validation_batch(self, step: int) -> Batch: ...

    @abstractmethod
    def loss(self, logits: Tensor, batch: Batch) -> Tensor: ...

    @torch.no_grad()
    def validate(self, head: nn.Module) -> Validation:
        """What `head` says of every validation second."""
        parts = [
            [each[batch.scored] for each in (head(batch.context, batch.usable), batch.people, batch.vehicle)]
            for batch in map(self.validation_batch, range(self.validation_steps()))
        ]
        return Validation(*(torch.cat(column).numpy() for column in zip(*parts, strict=True)))


class HeadRecipe(Recipe):
    """A recipe whose network is a model file's head."""

    @abstractmethod
    def describe(self, head: nn.Module, validation: Validation) -> dict[str, Any]:
        """The fields of `ModelInfo` that depend on the trained head."""


class Standardise(nn.Module):
    """Gives each value of an embedding a mean of 0 and a spread of about 1, as on a sample."""

    mean: Tensor
    scale: Tensor

    def __init__(self, sample: Tensor) -> None:
        super().__init__()
        spread = sample.std(dim=0, correction=0)
        self.register_buffer("mean", sample.mean(dim=0))
        # A unit that hardly fires in training would otherwise be amplified without bound elsewhere.
        self.register_buffer("scale", 1 / (spread + 0.1 * spread.mean() + 1e-6))

    def forward(self, embeddings: Tensor) -> Tensor:
        return (embeddings - self.mean) * self.scale


def weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    """0 where nothing has any weight, so that such a batch teaches nothing."""
    return (values * weights).sum() / weights.sum().clamp(min=1e-9)
