"""A small network that moves a model's logits of presence."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from passerby.arrays import Bools, Floats
from passerby.detection.model_info import Calibration, ModelInfo
from passerby.training.context_head import ContextHead
from passerby.training.recipes.base import Standardise

REACH_S = 3
"""How far a correction looks back and ahead, apart from one more second for the change of level."""

_REACHES = ((1, 1, 1), (2, 1, 1))
_WIDTH = 32


class Shift(nn.Module):
    """How far each second's logit moves. It starts at about nothing, and rises only if `may_rise`."""

    def __init__(self, sample: Tensor, may_rise: bool) -> None:
        super().__init__()
        self.standardise, self.may_rise = Standardise(sample[:, :-1]), may_rise
        self.head = ContextHead(sample.shape[1], 2, _WIDTH, _REACHES, level_last=True, dropout=0.1)
        nn.init.zeros_(self.head.exit.weight)
        nn.init.constant_(self.head.exit.bias, -3)

    def forward(self, context: Tensor, usable: Tensor) -> Tensor:
        context = torch.cat([self.standardise(context[..., :-1]), context[..., -1:]], dim=2)
        steps = functional.softplus(self.head(context, usable))
        return steps[..., 1] - steps[..., 0] if self.may_rise else -steps[..., 0]

    @torch.no_grad()
    def of(self, embeddings: Floats, usable: Bools, window_s: int | None) -> Floats:
        """The shift of consecutive seconds, as a model file gives it."""
        shape = (-1, window_s) if window_s else (1, -1)
        mask = torch.from_numpy(usable).float().view(shape)
        shifts: Floats = self(torch.from_numpy(embeddings).view(*mask.shape, -1), mask).flatten().numpy()
        return shifts


class Correction(nn.Module):
    """From a head's raw logits to calibrated ones. Every radius moves alike, so their order holds."""

    scale: Tensor
    bias: Tensor
    is_presence: Tensor
    is_count: Tensor

    def __init__(self, info: ModelInfo, shifts: Sequence[Shift], recalibration: Calibration) -> None:
        super().__init__()
        self.shifts, self.recalibration = nn.ModuleList(shifts), recalibration
        self.default = info.outputs.index(info.pedestrian_output())
        fits = [info.calibration.get(name) or Calibration() for name in info.outputs]
        self.register_buffer("scale", torch.tensor([fit.scale for fit in fits]))
        self.register_buffer("bias", torch.tensor([fit.bias for fit in fits]))
        self.register_buffer("is_presence", torch.tensor([is_presence(name) for name in info.outputs]))
        self.register_buffer("is_count", torch.tensor([float(name == "count") for name in info.outputs]))

    def forward(self, context: Tensor, usable: Tensor, logits: Tensor) -> Tensor:
        before = moved = logits * self.scale + self.bias
        for shift in self.shifts:
            moved = moved + shift(context, usable).unsqueeze(2) / len(self.shifts)
        after = torch.where(
            self.is_presence, moved * self.recalibration.scale + self.recalibration.bias, before
        )
        # The size of a party stays, so the expected head count follows the chance of anyone.
        old, new = (
            functional.softplus(-each[..., self.default : self.default + 1]) for each in (before, after)
        )
        return after + self.is_count * (old - new)


def is_presence(output: str) -> bool:
    return output.startswith("pedestrian")
