"""Scores overall and by condition, for a model and its baselines."""

from collections.abc import Iterator, Mapping
from dataclasses import astuple

import numpy as np
import polars as pl

from passerby.arrays import Ints
from passerby.evaluation.baselines import Guess
from passerby.evaluation.block_scores import Draws, Truth, estimate, mean_over

MODEL, CLOCK, LOUDNESS, ALWAYS_EMPTY = "model", "clock only", "loudness only", "always empty"
OVERALL, WITHIN_HOUR, GAIN, ALL = "overall", "within_hour", "model_gain", "all"
MOST_PEOPLE = 4
SNR_STEP_DB = 5
SNR_RANGE_DB = (-25, 20)
NO_SOUND = "no sound"

_SCHEMA = {
    **dict.fromkeys(("by", "group", "detector", "metric"), pl.String),
    **dict.fromkeys(("value", "low", "high"), pl.Float64),
    "seconds": pl.Int64,
}
_HEADLINES = ("balanced_accuracy", "auc")


def break_down(
    seconds: pl.DataFrame, block: Ints, guesses: Mapping[str, Guess]
) -> tuple[pl.DataFrame, dict[str, Draws]]:
    """One row for each way to group, group, detector and metric. An undefined value is null.

    Also the model's resampled scores for `all`, `VP` and `VA`, from which paired intervals can be made.
    """
    quarter = seconds["quarter"].cast(pl.Int64).to_numpy()
    truth = Truth.from_arrays(seconds["occupied"].to_numpy(), block, quarter)
    rows: list[tuple[object, ...]] = []

    kept: dict[str, Draws] = {}

    def add(by: str, group: str, detector: str, draws: Draws, count: int) -> None:
        if detector == MODEL and by in (OVERALL, "vehicle"):
            kept[group] = draws
        rows.extend((by, group, detector, name, *astuple(estimate(d)), count) for name, d in draws.items())

    overall = {name: truth.score(guess, slice(None)) for name, guess in guesses.items()}
    for name, draws in overall.items():
        add(OVERALL, ALL, name, draws, seconds.height)
        if name != MODEL:
            add(GAIN, ALL, name, {m: overall[MODEL][m] - draws[m] for m in _HEADLINES}, seconds.height)
    hours: dict[str, list[Draws]] = {}
    for by, group, members in _groups(seconds):
        for name, guess in guesses.items():
            draws = truth.score(guess, members)
            add(by, group, name, draws, len(members))
            if by == "hour":
                hours.setdefault(name, []).append(draws)
    for name, by_hour in hours.items():
        add(WITHIN_HOUR, ALL, name, {m: mean_over(by_hour, m) for m in _HEADLINES}, seconds["hour"].count())
    return pl.DataFrame(rows, _SCHEMA, orient="row").fill_nan(None), kept


def _groups(seconds: pl.DataFrame) -> Iterator[tuple[str, str, Ints]]:
    occupied = pl.when(pl.col("occupied"))
    keys = {name: pl.col(name) for name in ("vehicle", "location", "hour")}
    keys["people"] = pl.col("people").clip(upper_bound=MOST_PEOPLE)
    if "distance_m" in seconds:
        keys["distance_m"] = occupied.then(pl.col("distance_m").fill_nan(None).floor().clip(0, 30))
    if "snr_db" in seconds:
        lower_edge = (pl.col("snr_db") // SNR_STEP_DB * SNR_STEP_DB).clip(*SNR_RANGE_DB)
        keys["snr_db"] = occupied.then(lower_edge.fill_nan(-np.inf))
    for by, key in keys.items():
        members = (
            seconds.select(key=key, row=pl.int_range(pl.len())).drop_nulls("key").group_by("key").agg("row")
        )
        members = members.sort("key", descending=by == "vehicle")
        for value, rows in zip(members["key"], members["row"], strict=True):
            yield by, _label(by, value), rows.to_numpy()


def _label(by: str, value: float) -> str:
    if by == "vehicle":
        return "VP" if value else "VA"
    if by == "people" and value == MOST_PEOPLE:
        return f"{MOST_PEOPLE}+"
    if by == "distance_m":
        return f"{value:g} to {value + 1:g}"
    if by == "snr_db":
        lowest, highest = SNR_RANGE_DB
        ends = {-np.inf: NO_SOUND, lowest: f"under {lowest + SNR_STEP_DB}", highest: f"over {highest}"}
        return ends.get(value, f"{value:g} to {value + SNR_STEP_DB:g}")
    return str(value)
