"""From occupied share to people per hour.

People who arrive at random overlap, so the share of time with someone heard levels off as
`ceiling - (ceiling - floor) * exp(-people_per_hour / scale)`. `floor` is the share that an empty street
shows. The curve here is its inverse, fitted to counts by Poisson likelihood.
"""

from dataclasses import dataclass

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from passerby.activity.uncertainty import t_95
from passerby.arrays import Bools, Doubles, Ints

PIECE_S = 900
"""The curve bends, so it is applied to stretches of at most this length, and the results are averaged."""
_LEAST_HEADROOM = 0.02
_LEAST_EXPECTED_PEOPLE = 0.5
_MOST_FOLDS = 24
_CEILINGS = (1.0, 0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3)
_FLOOR_STEPS = 25
_EVIDENCE_AGAINST_THE_USUAL = 4.0  # In scaled deviance: about the 95 % point for one parameter.


class Curve(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    scale: float = Field(ge=0)
    floor: float = Field(ge=0, le=1)
    ceiling: float = Field(gt=0, le=1)

    def people_per_hour(self, share: Doubles) -> Doubles:
        return self.scale * _crowding(share, self.floor, self.ceiling)


def _crowding(share: Doubles, floor: float | Doubles, ceiling: float) -> Doubles:
    unheard = (ceiling - share) / np.maximum(ceiling - floor, _LEAST_HEADROOM)
    return np.asarray(np.abs(np.log(np.clip(unheard, _LEAST_HEADROOM, 1))))


@dataclass(frozen=True)
class Observations:
    """Manual counts beside what was heard. Each count is cut into pieces of at most `PIECE_S`."""

    people: Doubles
    hours: Doubles
    count_of_piece: Ints
    piece_share: Doubles
    piece_usable_s: Doubles
    quiet_share: float = 0.0
    """What the recorder hears at its quietest, counted or not."""

    @property
    def usable_s(self) -> Doubles:
        return np.bincount(self.count_of_piece, self.piece_usable_s, len(self.people)).astype(np.float64)

    @property
    def coverage(self) -> Doubles:
        return self.usable_s / (self.hours * 3_600)

    def mean(self, of_pieces: Doubles) -> Doubles:
        """For each count, the mean over its pieces along the last axis."""
        firsts = np.searchsorted(self.count_of_piece, np.arange(len(self.people)))
        return np.add.reduceat(of_pieces * self.piece_usable_s, firsts, axis=-1) / self.usable_s

    def expected(self, curve: Curve) -> Doubles:
        return self.hours * self.mean(curve.people_per_hour(self.piece_share))


class Fit(BaseModel):
    """A recorder's curve, what is needed for its intervals, and how well it did."""

    model_config = ConfigDict(allow_inf_nan=False)

    curve: Curve
    refits: list[Curve] = Field(min_length=2)
    """The curve again with each fold of the counts left out."""
    dispersion: float = Field(ge=0)
    """The variance of a fully heard count about the curve, over its mean."""
    shares: list[float] = Field(min_length=3)
    people_per_hour: list[float]
    """Each count's occupied share and rate."""
    error: float
    """Total absolute error over total count, each count being left out of the fit that predicts it."""
    constant_error: float
    """The same for guessing the mean rate of the other counts."""

    @property
    def is_useful(self) -> bool:
        return self.error < self.constant_error

    def margins(self, rate: Doubles, refitted_rates: Doubles, usable_s: Doubles) -> tuple[Doubles, Doubles]:
        """The 95 % interval of rates, given the same rates by each of `refits` along the first axis."""
        heard_hours = np.maximum(usable_s, 1) / 3_600
        chance = self.dispersion * np.maximum(rate, _LEAST_EXPECTED_PEOPLE / heard_hours) / heard_hours
        variance = chance + (len(self.refits) - 1) * refitted_rates.var(axis=0)
        reach = t_95(len(self.shares) - 2) * np.sqrt(variance)
        skew = reach**2 / (4 * rate + 4 * reach)  # Counts can overshoot further than they can fall short.
        return np.maximum(rate - reach + skew, 0), rate + reach + skew

    def is_beyond(self, share: Doubles) -> Bools:
        """Whether a share is busier or quieter than anything that was counted."""
        return np.asarray((share < min(self.shares) - 1e-6) | (share > max(self.shares) + 1e-6))


def fit_counts(seen: Observations) -> Fit:
    """Fit the curve, and measure it on counts that are left out in turn."""
    count = len(seen.people)
    shares = seen.mean(seen.piece_share)
    fold_of_count = np.argsort(np.argsort(shares, kind="stable")) % _MOST_FOLDS
    refits, predicted, constant = [], np.empty(count), np.empty(count)
    for fold in range(min(count, _MOST_FOLDS)):
        out = fold_of_count == fold
        refits.append(_best_curve(seen, ~out))
        predicted[out] = seen.expected(refits[-1])[out]
        constant[out] = seen.hours[out] * seen.people[~out].sum() / seen.hours[~out].sum()
    curve = _best_curve(seen, np.ones(count, bool))
    squares = seen.coverage * (seen.people - seen.expected(curve)) ** 2
    return Fit(
        curve=curve,
        refits=refits,
        dispersion=squares.sum() / seen.people.sum() * count / (count - 2),
        shares=shares.tolist(),
        people_per_hour=(seen.people / seen.hours).tolist(),
        error=np.abs(predicted - seen.people).sum() / seen.people.sum(),
        constant_error=np.abs(constant - seen.people).sum() / seen.people.sum(),
    )


def _best_curve(seen: Observations, used: Bools) -> Curve:
    weights, people = (seen.coverage * used), seen.people
    shares = seen.mean(seen.piece_share)[used]
    floors = np.r_[seen.quiet_share, np.linspace(0, np.quantile(shares, 0.25), _FLOOR_STEPS)]

    def is_needless(best_deviance: float, usual_deviance: float) -> bool:
        noise = best_deviance / max(used.sum() - 3, 1)
        return bool(usual_deviance - best_deviance <= _EVIDENCE_AGAINST_THE_USUAL * noise)

    # A dozen counts say little about either end of the curve. So the floor is the recorder's quietest, and
    # the ceiling is 1, unless the counts clearly ask for another.
    candidates = []
    for ceiling in _CEILINGS:
        if ceiling < 1 and ceiling < shares.max() + _LEAST_HEADROOM:
            break
        unscaled = seen.hours * seen.mean(_crowding(seen.piece_share, floors[:, None], ceiling))
        scales = weights @ people / np.maximum(unscaled @ weights, 1e-9)
        deviances = _deviance(people, scales[:, None] * unscaled) @ weights
        best = 0 if is_needless(deviances.min(), deviances[0]) else deviances.argmin()
        candidates.append((deviances[best], Curve(scale=scales[best], floor=floors[best], ceiling=ceiling)))
    deviance, curve = min(candidates, key=lambda candidate: candidate[0])
    return candidates[0][1] if is_needless(deviance, candidates[0][0]) else curve


def _deviance(people: Doubles, expected: Doubles) -> Doubles:
    """Poisson's, with a little added to both so that one silent walker in a quiet count is no disaster."""
    people, expected = people + _LEAST_EXPECTED_PEOPLE, expected + _LEAST_EXPECTED_PEOPLE
    return np.asarray(2 * (people * np.log(people / expected) - people + expected))
