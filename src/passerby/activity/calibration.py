"""`calibration.json`, and the people per hour that it adds to bins."""

from pathlib import Path

import numpy as np
import polars as pl
from pydantic import Field

from passerby.activity.curve import PIECE_S, Fit
from passerby.activity.slots import DATED, SHARE, summed
from passerby.detection.folder import Versioned, load

CALIBRATION = "calibration.json"
PEOPLE_COLUMNS = ("people_per_hour", "people_low", "people_high", "beyond_calibration")


class Calibration(Versioned):
    model_fingerprint: str = ""
    fits: dict[str, Fit] = Field(default_factory=dict)
    """By recorder."""

    @classmethod
    def of(cls, folder: Path) -> "Calibration":
        return load(cls, folder / CALIBRATION, "delete it and run calibrate again")


def people_in(slots: pl.DataFrame, fit: Fit, group: pl.Expr) -> pl.DataFrame:
    """One recorder's `PEOPLE_COLUMNS` for each `group` of its slots that has usable audio."""
    pieces = summed(slots, "file", group=group, piece=pl.col("start_s") // PIECE_S).filter(
        pl.col("usable_s") > 0
    )
    groups = pieces.select("file", "group").unique(maintain_order=True)
    group_of_piece = pieces.select(pl.struct("file", "group").rle_id()).to_series().to_numpy()
    share, usable_s = pieces.select(SHARE).to_series().to_numpy(), pieces["usable_s"].to_numpy()
    total_s = np.bincount(group_of_piece, usable_s).astype(np.float64)
    of_pieces = [share, *(curve.people_per_hour(share) for curve in [fit.curve, *fit.refits])]
    mean_share, rate, *refitted = (np.bincount(group_of_piece, usable_s * v) / total_s for v in of_pieces)
    values = rate, *fit.margins(rate, np.array(refitted), total_s), fit.is_beyond(mean_share)
    return groups.with_columns(**dict(zip(PEOPLE_COLUMNS, values, strict=True)))


def with_people(bins: pl.DataFrame, slots: pl.DataFrame, fits: dict[str, Fit]) -> pl.DataFrame:
    """Add `PEOPLE_COLUMNS`, null for a recorder without a fit and for a bin without audio."""
    parts = []
    for (recorder,), own_bins in bins.partition_by("recorder", as_dict=True).items():
        if recorder in fits:
            own = slots.filter(pl.col("recorder") == recorder)
            starts = own_bins.select("file", "start_s", bin_start_s="start_s").with_columns(_FILE)
            own = own.with_columns(_FILE).join_asof(starts, on="start_s", by="file", check_sortedness=False)
            people = people_in(own, fits[recorder], pl.col("bin_start_s")).rename({"group": "start_s"})
            people = people.with_columns(pl.col("file").replace("", None))
            own_bins = own_bins.join(
                people, ["file", "start_s"], "left", nulls_equal=True, maintain_order="left"
            )
        parts.append(own_bins)
    return pl.concat(parts, how="diagonal")


_FILE = pl.when(DATED).then(pl.lit("")).otherwise("file").alias("file")
