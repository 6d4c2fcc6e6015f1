"""What a detector found in one picture."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from passerby.arrays import Bools, Doubles, Floats


class Kind(IntEnum):
    PERSON = 0
    VEHICLE = 1
    BUS = 2


KIND_OF_LABEL = {
    **dict.fromkeys(["person", "pedestrian"], Kind.PERSON),
    **dict.fromkeys(["car", "van", "truck", "motorcycle", "motorbike"], Kind.VEHICLE),
    "bus": Kind.BUS,
}


@dataclass(frozen=True, eq=False)
class Boxes:
    """One row for each object: its kind, its score, and its left, top, right and bottom in pixels."""

    rows: Floats

    @classmethod
    def from_bytes(cls, data: bytes) -> "Boxes":
        return cls(np.frombuffer(data, "<f4").reshape(-1, 6))

    def to_bytes(self) -> bytes:
        return self.rows.astype("<f4").tobytes()

    def are(self, *kinds: Kind, min_score: float) -> Bools:
        return np.isin(self.rows[:, 0], kinds) & (self.rows[:, 1] >= min_score)

    @property
    def corners(self) -> Doubles:
        return self.rows[:, 2:].astype(np.float64)

    @property
    def feet(self) -> Doubles:
        """The middle of each box's lower edge."""
        left, _, right, bottom = self.corners.T
        return np.column_stack([(left + right) / 2, bottom])
