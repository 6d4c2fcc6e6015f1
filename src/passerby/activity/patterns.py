"""Daily and weekly rhythms, compared fairly where recorders ran at different times."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np
import polars as pl

from passerby.activity.slots import FLAGGED_SHARE, SHARE
from passerby.activity.uncertainty import Z_95, t_95

LEAST_HOURS = 3
STANDS_OUT_BY = 0.03
"""A peak must clear the quietest hour or day by this share."""
FALSE_ALARMS_BELOW = 0.05
"""Traffic raises the chance of people a little but is seldom flagged, so a rush hour needs flags."""
_RANGE_BY_CHANCE = 5.2  # In standard errors: the 95 % point of the range of 24 equal means.
IS_WEEKEND = pl.col("date").dt.weekday() >= 6
_MOST_RIVALS_OF_A_PEAK = 11
_LEAST_DAYS_FOR_SPREAD = 3
_SLIVER = 0.1
_WHOLE_DAY = 0.75
_BACKFITS = 20


def solid(hours: pl.DataFrame) -> pl.DataFrame:
    """Without the slivers at the edges of recordings, where one passer-by could make a rush hour."""
    heard = hours.filter(pl.col("usable_s") > 0)
    return heard.filter(pl.col("usable_s") >= _SLIVER * pl.col("usable_s").quantile(0.9).over("recorder"))


def fair_means(cells: pl.DataFrame, by: str, holding: Sequence[str], value: pl.Expr = SHARE) -> pl.DataFrame:
    """`mean` of `value` for each `by`, as if each had the same mix of `holding` (an additive two-way fit).

    `margin` is the 95 % reach of that mean from the spread between days, and null with too few days.
    """
    cells = cells.with_columns(value=value).drop_nulls("value")
    if not cells.height:
        return cells.select(by, mean="value", margin="value")
    level, other = (_codes(cells, keys) for keys in ([by], holding))
    values = cells["value"].to_numpy()
    weights = (
        cells.select(pl.col("usable_s") / pl.col("usable_s").max().over("recorder")).to_series().to_numpy()
    )
    adjusted = values
    for _ in range(_BACKFITS):
        means = np.bincount(level, weights * adjusted) / np.bincount(level, weights)
        effects = np.bincount(other, weights * (values - means[level])) / np.bincount(other, weights)
        adjusted = values - effects[other]
    days = (
        cells.with_columns(total=weights * adjusted, weight=weights)
        .group_by(by, day="date", maintain_order=True)
        .agg(pl.col("total", "weight").sum())
    )
    total, weight = pl.col("total"), pl.col("weight")
    means_by = days.group_by(by).agg(
        mean=total.sum() / weight.sum(), spread=(total / weight).std(), days=pl.len()
    )
    factors = pl.Series(
        [t_95(n - 1) / n**0.5 if n >= _LEAST_DAYS_FOR_SPREAD else None for n in means_by["days"]]
    )
    return means_by.select(
        by,
        pl.col("mean").clip(values.min(), values.max()),
        margin=pl.col("spread") * factors.cast(pl.Float64),
    ).sort(by)


def _codes(cells: pl.DataFrame, keys: Sequence[str]) -> np.ndarray[tuple[int], np.dtype[np.int64]]:
    return cells.select(pl.struct(keys).rank("dense").cast(pl.Int64) - 1).to_series().to_numpy()


def by_hour(hours: pl.DataFrame, value: pl.Expr = SHARE) -> pl.DataFrame:
    return fair_means(solid(hours), "hour", ["recorder"], value)


@dataclass(frozen=True)
class BusiestHour:
    hour: int
    share: float
    rivals: list[int]
    """Hours that fall short of it by less than chance could explain."""
    quietest_hour: int
    quietest_share: float
    flagged_share: float
    range_by_chance: float
    """How far the busiest and quietest could differ if all hours were alike. 0 with too few days to tell."""

    @property
    def has_people(self) -> bool:
        return self.flagged_share >= FALSE_ALARMS_BELOW

    @property
    def stands_out(self) -> bool:
        clears_quietest = self.share - self.quietest_share >= max(STANDS_OUT_BY, self.range_by_chance)
        return self.has_people and clears_quietest and len(self.rivals) <= _MOST_RIVALS_OF_A_PEAK


def busiest_hour(hours: pl.DataFrame) -> BusiestHour | None:
    """None where fewer than two hours of the day were heard."""
    means = by_hour(hours).sort("mean", descending=True, maintain_order=True)
    if means.height < 2:
        return None
    (hour, share, margin), (quietest, least, _) = means.row(0), means.row(-1)
    errors_per_margin = 1 / t_95(max(hours["date"].n_unique() - 1, 1))
    chance = (pl.col("margin") ** 2 + (margin or 0) ** 2).sqrt() * errors_per_margin * Z_95
    usual_error = (means.select(pl.col("margin").median()).item() or 0) * errors_per_margin
    flagged = by_hour(hours, FLAGGED_SHARE).filter(hour=hour)["mean"].item()
    rivals = means.slice(1).filter(share - pl.col("mean") < chance)["hour"].sort().to_list()
    return BusiestHour(hour, share, rivals, quietest, least, flagged, _RANGE_BY_CHANCE * usual_error)


@dataclass(frozen=True)
class BusiestDay:
    day: date
    share: float
    quietest_share: float

    @property
    def stands_out(self) -> bool:
        return self.share - self.quietest_share >= STANDS_OUT_BY


def busiest_day(hours: pl.DataFrame) -> BusiestDay | None:
    """Among days with most of their hours recorded. None where there are fewer than two."""
    cells = solid(hours)
    hours_heard = pl.col("hour").n_unique().over("date")
    cells = cells.filter(hours_heard >= _WHOLE_DAY * hours_heard.max())
    holding = ["recorder", "hour"]
    means = fair_means(cells.filter(pl.len().over(holding) > 1), "date", holding)
    if means.height < 2:
        return None
    means = means.sort("mean", descending=True, maintain_order=True)
    return BusiestDay(means["date"][0], means["mean"][0], means["mean"][-1])
