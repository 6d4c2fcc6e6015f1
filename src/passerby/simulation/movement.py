"""Where people and vehicles are. The street runs along x, and the recorders stand on the line y = 0."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from passerby.arrays import Doubles, Ints

MOVER = np.dtype(
    [
        ("time_s", "f8"),  # when it would pass x = 0 if it never stopped
        ("lane_m", "f8"),
        ("velocity_m_per_s", "f8"),
        ("stop_x_m", "f8"),
        ("stop_s", "f8"),
        ("length_m", "f8"),
        ("width_m", "f8"),
        ("level_dba", "f8"),  # of its steps or its engine at 1 m; NaN for none
        ("voice_dba", "f8"),
        ("party", "i8"),
        ("seed", "i8"),
    ]
)
Movers = NDArray[np.void]

_PLACE_FIELDS = ("time_s", "lane_m", "velocity_m_per_s", "stop_x_m", "stop_s", "length_m", "width_m")


def position_m(movers: Any, time_s: Doubles) -> Doubles:
    """The x of one mover at many times, or of many movers at one time each."""
    elapsed_s = time_s - movers["time_s"]
    stood_s = np.clip(elapsed_s - movers["stop_x_m"] / movers["velocity_m_per_s"], 0, movers["stop_s"])
    x_m: Doubles = movers["velocity_m_per_s"] * (elapsed_s - stood_s)
    return x_m


def time_at(movers: Movers, x_m: float | Doubles) -> Doubles:
    """When each mover gets to `x_m`."""
    has_stopped = (x_m - movers["stop_x_m"]) * movers["velocity_m_per_s"] > 0
    time_s: Doubles = movers["time_s"] + x_m / movers["velocity_m_per_s"] + movers["stop_s"] * has_stopped
    return time_s


def time_alongside(movers: Movers, x_m: float, reach_m: float) -> tuple[Doubles, Doubles]:
    """When each mover's front comes within `reach_m` of `x_m` along the street, and when its back leaves."""
    ahead_m = np.sign(movers["velocity_m_per_s"]) * (reach_m + movers["length_m"] / 2)
    return time_at(movers, x_m - ahead_m), time_at(movers, x_m + ahead_m)


@dataclass(frozen=True)
class Sightings:
    """One entry for each mover and second, taken in the middle of the second as a video frame would be."""

    second: Ints
    distance_m: Doubles

    @classmethod
    def from_movers(cls, movers: Movers, x_m: float, reach_m: float) -> "Sightings":
        """Every second in which a mover is alongside, with its distance from a recorder at `x_m`."""
        first, end = (
            np.ceil(time_s - 0.5).astype(np.int64) for time_s in time_alongside(movers, x_m, reach_m)
        )
        lengths = end - first
        second = np.arange(lengths.sum()) + np.repeat(end - np.cumsum(lengths), lengths)
        seen = {name: np.repeat(movers[name], lengths) for name in _PLACE_FIELDS}
        along_m = np.abs(position_m(seen, second.astype(np.float64) + 0.5) - x_m) - seen["length_m"] / 2
        across_m = np.abs(seen["lane_m"]) - seen["width_m"] / 2
        return cls(second, np.hypot(np.maximum(along_m, 0), np.maximum(across_m, 0)))

    def count(self, first_s: int, count_s: int, radius_m: float = np.inf) -> Ints:
        """How many are within the radius in each second."""
        index = self.second[self.distance_m <= radius_m] - first_s
        return np.bincount(index[(index >= 0) & (index < count_s)], minlength=count_s)

    def nearest_m(self, first_s: int, count_s: int, radius_m: float) -> Doubles:
        """The distance to the nearest in each second; NaN where none is within the radius."""
        keep = (self.second >= first_s) & (self.second < first_s + count_s) & (self.distance_m <= radius_m)
        nearest_m = np.full(count_s, np.nan)
        np.fmin.at(nearest_m, self.second[keep] - first_s, self.distance_m[keep])
        return nearest_m
