"""Many moments at once: between seconds since 1970 and the ISO 8601 text of the tables.

A moment whose zone is unknown is counted as if it were UTC, and has no offset.
"""

from datetime import UTC, datetime, tzinfo

import numpy as np
import polars as pl

from passerby.arrays import Ints

DAY_S, HOUR_S = 86_400, 3_600
CLOCK_CHANGE_GRID_S = 900
"""Clocks change on a quarter-hour of UTC, so one look-up serves all of its seconds."""


def epoch_s(moment: datetime) -> int:
    return round((moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp())


def naive_at(seconds: int) -> datetime:
    """The clock reading that many seconds after 1970 began."""
    moment: datetime = np.datetime64(int(seconds), "s").astype(datetime)
    return moment


def utc_offsets_s(zone: tzinfo, moments_s: Ints) -> Ints:
    """How far the zone's clocks are ahead of UTC at each moment."""
    if (fixed := zone.utcoffset(None)) is not None:
        return np.full(len(moments_s), int(fixed.total_seconds()))
    quarters, of_moment = np.unique(moments_s // CLOCK_CHANGE_GRID_S, return_inverse=True)
    moments = (naive_at(q * CLOCK_CHANGE_GRID_S).replace(tzinfo=UTC).astimezone(zone) for q in quarters)
    offsets = [offset.total_seconds() if (offset := moment.utcoffset()) else 0 for moment in moments]
    return np.array(offsets, np.int64)[of_moment]


def iso_text(moment_s: pl.Expr, utc_offset_s: pl.Expr) -> pl.Expr:
    """`2024-05-31T14:30:00+02:00`; without the offset where that is null, and null where the moment is."""
    local = ((moment_s + utc_offset_s.fill_null(0)) * 1_000).cast(pl.Datetime("ms"))
    minutes = utc_offset_s.abs() // 60
    offset = pl.concat_str(
        pl.when(utc_offset_s < 0).then(pl.lit("-")).otherwise(pl.lit("+")),
        (minutes // 60).cast(pl.String).str.zfill(2),
        pl.lit(":"),
        (minutes % 60).cast(pl.String).str.zfill(2),
    )
    return local.dt.strftime("%Y-%m-%dT%H:%M:%S") + offset.fill_null("")
