"""Two periods, compared only over the recorders, weekdays and hours that both have."""

from dataclasses import dataclass
from datetime import date, timedelta

import polars as pl

from passerby.activity.patterns import solid
from passerby.activity.periods import Period
from passerby.activity.slots import SHARE, summed
from passerby.activity.uncertainty import t_95
from passerby.errors import PasserbyError

_CELL = ["recorder", "weekday", "hour"]
_LEAST_WEEKDAYS = 3


def around(change: date) -> tuple[Period, Period]:
    """All that came before a date and all that came after. The day itself is in neither."""
    return Period(last=change - timedelta(1)), Period(first=change + timedelta(1))


@dataclass(frozen=True)
class Change:
    """The mean occupied share in each period, and their difference with its 95 % interval."""

    recorder: str | None
    """None for all recorders together."""
    matched_hours: int
    before: float
    after: float
    change: float
    low: float | None
    high: float | None
    unit: str
    """What the interval takes as independent: `weekday`, or `hour` where under three weekdays match."""


@dataclass(frozen=True)
class Comparison:
    before: Period
    after: Period
    """Narrowed to the dates with audio."""
    cells: pl.DataFrame
    """`before` and `after` for each recorder, weekday and hour."""
    overall: Change
    by_recorder: list[Change]

    @classmethod
    def from_hours(cls, hours: pl.DataFrame, before: Period, after: Period) -> "Comparison":
        hours = solid(hours).with_columns(weekday=pl.col("date").dt.weekday(), file=None)
        if hours.filter(before.holds & after.holds).height:
            raise PasserbyError("The two periods share some dates: give periods that don't overlap.")
        sides, spans = [], []
        for name, period in (("before", before), ("after", after)):
            own = hours.filter(period.holds)
            if not own.height:
                raise PasserbyError(
                    f"The period {name} has no usable audio: choose dates that were recorded."
                )
            sides.append(summed(own, *_CELL).select(*_CELL, SHARE.alias(name)))
            spans.append(Period(*own.select(first=pl.col("date").min(), last=pl.col("date").max()).row(0)))
        cells = sides[0].join(sides[1], _CELL).sort(_CELL)
        if not cells.height:
            raise PasserbyError(
                "The two periods have no hour on the same weekday at the same recorder: "
                "record the same days of the week in both."
            )
        each = [_change(own, own["recorder"][0]) for own in cells.partition_by("recorder")]
        return cls(spans[0], spans[1], cells, _change(cells, None), each)

    def table(self) -> pl.DataFrame:
        rows = pl.DataFrame([*self.by_recorder, self.overall], infer_schema_length=None)
        return rows.with_columns(
            pl.col(pl.Float64).round(5),
            before_dates=pl.lit(f"{self.before.first}..{self.before.last}"),
            after_dates=pl.lit(f"{self.after.first}..{self.after.last}"),
        )


def _change(cells: pl.DataFrame, recorder: str | None) -> Change:
    """A day's weather moves all of its hours and recorders together, so whole weekdays are the units."""
    by_weekday = cells["weekday"].n_unique() >= _LEAST_WEEKDAYS
    before, after = cells.select(pl.col("before", "after").mean()).row(0)
    residual = pl.col("after") - pl.col("before") - (after - before)
    units = cells.group_by("weekday" if by_weekday else ["weekday", "hour"], maintain_order=True)
    residuals = units.agg(residual.sum())["after"].to_numpy()
    low = high = None
    if (count := len(residuals)) > 1:
        reach = t_95(count - 1) * float(count / (count - 1) * residuals @ residuals) ** 0.5 / cells.height
        low, high = max(after - before - reach, -1.0), min(after - before + reach, 1.0)
    unit = "weekday" if by_weekday else "hour"
    return Change(recorder, cells.height, before, after, after - before, low, high, unit)
