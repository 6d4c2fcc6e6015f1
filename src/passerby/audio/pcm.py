"""Uncompressed samples, read straight from the file."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from passerby.arrays import Floats


def as_floats(samples: NDArray[Any]) -> Floats:
    """Samples as float32, with full scale at 1."""
    if samples.dtype.kind not in "iu":
        with np.errstate(over="ignore"):
            return samples.astype(np.float32, copy=False)
    full_scale = 2.0 ** (8 * samples.dtype.itemsize - 1)
    floats = samples.astype(np.float32)
    floats *= np.float32(1 / full_scale)
    return floats - np.float32(1) if samples.dtype.kind == "u" else floats


@dataclass(frozen=True, slots=True)
class PcmLayout:
    """Where a file's interleaved samples begin, and their NumPy type code (`<i3` for 24 bits)."""

    offset_bytes: int
    sample_type: str

    @property
    def sample_bytes(self) -> int:
        return int(self.sample_type[-1])

    def blocks(self, path: Path, channels: int, first_frame: int, sizes: Iterator[int]) -> Iterator[Floats]:
        """Yield `[frames, channels]` blocks of the given sizes, or shorter ones if the file has shrunk."""
        frame_bytes = self.sample_bytes * channels
        with path.open("rb") as file:
            file.seek(self.offset_bytes + first_frame * frame_bytes)
            for size in sizes:
                data = file.read(size * frame_bytes)
                count = len(data) // frame_bytes * channels
                if self.sample_type == "<i3":
                    # Read each sample with the byte before it, then clear that byte.
                    samples = np.ndarray(count, "<i4", b"\0" + data, strides=(3,)) & -256
                else:
                    samples = np.frombuffer(data, self.sample_type, count)
                yield as_floats(samples).reshape(-1, channels)
