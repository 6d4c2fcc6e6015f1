"""The built-in model's encoder and head."""

from pathlib import Path
from typing import Self

import numpy as np
import onnx
import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval, fuse_linear_bn_eval

from passerby.audio.frontend import SAMPLE_RATE_HZ, FrontEnd
from passerby.detection.model import BUILT_IN_PATH
from passerby.simulation.acoustics import a_weighting
from passerby.training.context_head import ContextHead

FRONT_END = FrontEnd()
EMBEDDING_SIZE = 129
"""128 values that don't depend on gain, then the second's log level."""

# Detail this far below a second's A-weighted mean is the recorder's own noise as often as not.
_FLOOR = 1e-4
# Taking out most of each band's mean leaves little of the microphone's colour, and all of the movement.
_BAND_MEAN_SHARE = 0.7
_WIDTH = 256


class Encoder(nn.Module):
    """From one second of linear mel power to its embedding."""

    a_weights: Tensor

    def __init__(self) -> None:
        super().__init__()
        bank = FRONT_END.filter_bank()
        gains = a_weighting(np.fft.rfftfreq(FRONT_END.fft_samples, 1 / SAMPLE_RATE_HZ).astype(float)) ** 2
        weights = gains @ bank / bank.sum(axis=0) / FRONT_END.bands
        self.register_buffer(
            "a_weights", torch.tensor(weights[:, None], dtype=torch.float32), persistent=False
        )
        self.layers = nn.Sequential(
            _Convolution(1, 16, (5, 5), 2),
            _Convolution(16, 32, (3, 3), 2),
            _Convolution(32, 64, (3, 3), 2),
            _Convolution(64, 96, (3, 3), 2),
            _Convolution(96, 96, (3, 3), residual=True),
            _Convolution(96, _WIDTH, (3, 4), (2, 1)),  # frequency folds into channels
            _Convolution(_WIDTH, _WIDTH, (3, 1), residual=True),
            _Convolution(_WIDTH, _WIDTH, (3, 1), residual=True),
        )
        # Without the norm, nearly all of these units die in the first minutes of training.
        hidden = nn.Sequential(nn.BatchNorm1d(384), nn.ReLU())
        self.summary = nn.Sequential(nn.Linear(2 * _WIDTH, 384), hidden, nn.Linear(384, EMBEDDING_SIZE - 1))

    def forward(self, mel: Tensor) -> Tensor:
        with torch.autocast(mel.device.type, enabled=False):
            level = mel.mean(dim=1, keepdim=True) @ self.a_weights + 1e-20
            log_mel, log_level = (mel + _FLOOR * level).log(), level.log()
            baseline = (
                _BAND_MEAN_SHARE * log_mel.mean(dim=1, keepdim=True) + (1 - _BAND_MEAN_SHARE) * log_level
            )
        maps = self.layers((log_mel - baseline).unsqueeze(1)).flatten(2)
        summary = self.summary(torch.cat([maps.mean(dim=2), maps.amax(dim=2)], dim=1))
        return torch.cat([summary.float(), log_level[:, 0] / 2], dim=1)

    def fold_norms(self) -> Self:
        """Merge batch normalisation into the convolutions, which is how a model file holds them."""
        for layer in self.eval().layers:
            assert isinstance(layer, _Convolution)
            if isinstance(layer.norm, nn.BatchNorm2d):
                layer.convolution, layer.norm = (
                    fuse_conv_bn_eval(layer.convolution, layer.norm),
                    nn.Identity(),
                )
        linear, hidden, _ = self.summary
        if isinstance(linear, nn.Linear) and isinstance(hidden, nn.Sequential):
            self.summary[0], self.summary[1] = fuse_linear_bn_eval(linear, hidden[0]), hidden[1]  # type: ignore[arg-type]
        return self

    @classmethod
    def from_model_file(cls, path: Path = BUILT_IN_PATH) -> Self:
        """The trained encoder, for fine-tuning."""
        encoder = cls().fold_norms()
        stored = {
            tensor.name.rpartition("/")[2]: torch.tensor(onnx.numpy_helper.to_array(tensor))
            for tensor in onnx.load(path).graph.initializer
            if tensor.name.startswith("encoder/")
        }
        encoder.load_state_dict({name: stored[name] for name in encoder.state_dict()})
        return encoder


def make_head(output_count: int) -> ContextHead:
    """A head that hears 12 s of the past and 4 s ahead."""
    reaches = ((1, 1, 1), (2, 1, 1), (4, 2, 0), (1, 0, 1))
    return ContextHead(EMBEDDING_SIZE, output_count, 128, reaches, level_last=True)


class _Convolution(nn.Module):
    def __init__(
        self,
        inputs: int,
        outputs: int,
        size: tuple[int, int],
        stride: int | tuple[int, int] = 1,
        residual: bool = False,
    ) -> None:
        super().__init__()
        padding = (size[0] // 2, size[1] // 2 if size[1] % 2 else 0)
        self.convolution = nn.Conv2d(inputs, outputs, size, stride, padding, bias=False)
        self.norm: nn.Module = nn.BatchNorm2d(outputs)
        self.residual = residual

    def forward(self, maps: Tensor) -> Tensor:
        heard: Tensor = self.norm(self.convolution(maps))
        return (heard + maps if self.residual else heard).relu()
