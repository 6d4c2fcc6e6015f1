"""The paper's tables as long data frames: one row for each cell, with the published value beside it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from passerby.datasets.fsd50k import LEAST_CLIPS, VEHICLE
from passerby.datasets.statistics import Statistics
from passerby.evaluation.breakdown import ALL, CLOCK, LOUDNESS, MODEL, OVERALL, WITHIN_HOUR
from passerby.training.experiments import published
from passerby.training.experiments.runs import BUILT_IN, Outcome
from passerby.training.experiments.sites import Material

PAPERS_RECIPES = ("paper", "released")

_EXTREMES = 3
Pairs = Mapping[Any, tuple[float, float]]


def score_tables(material: Material, outcomes: Sequence[Outcome]) -> dict[str, pl.DataFrame]:
    """Tables 1 and 2, and the AUCs, which no threshold decides. All are in per cent."""
    overall = {site.name: (site.key, OVERALL, ALL) for site in material.sites}
    hourly = {f"{site.name}, within each hour": (site.key, WITHIN_HOUR, ALL) for site in material.sites}
    by_vehicle = {group: ("b", "vehicle", group) for group in ("VP", "VA")}
    return {
        "table1": _scores(outcomes, "balanced_accuracy", overall, published.BALANCED_ACCURACY),
        "table2": _scores(outcomes, "balanced_accuracy", by_vehicle, published.BALANCED_ACCURACY),
        "auc": _scores(outcomes, "auc", overall | hourly, {}),
    }


def _scores(
    outcomes: Sequence[Outcome], metric: str, columns: Mapping[str, tuple[str, str, str]], paper: Pairs
) -> pl.DataFrame:
    """`low` and `high` bound one seed's score, and are averaged over seeds."""
    rows = []
    for outcome in outcomes:
        # The baselines don't depend on the model, so any one outcome of each seed has them.
        for detector in (MODEL, CLOCK, LOUDNESS) if outcome.recipe == BUILT_IN else (MODEL,):
            for heading, (key, by, group) in columns.items():
                found = outcome.by_site[key].scores.filter(
                    by=by, group=group, detector=detector, metric=metric
                )
                figures = (100 * found.select("value", "low", "high")).to_dicts() or [{}]
                rows.append(
                    _about(outcome)
                    | ({} if detector == MODEL else {"model": detector})
                    | {"tested_on": heading}
                    | {name: figures[0].get(name) for name in ("value", "low", "high")}
                    | {"published": _published(paper, (key, group), outcome)}
                )
    return _over_seeds(rows, "tested_on")


def category_tables(outcomes: Sequence[Outcome]) -> dict[str, pl.DataFrame]:
    """Tables 3 to 5, and every category. `spread` is the standard deviation over clips."""
    means = published.VEHICLES | published.HUMANS | published.OTHERS
    rows = [
        _about(outcome)
        | {name: row[name] for name in ("category", "role", "people", "clips")}
        | {
            "value": row["mean"],
            "spread": row["sd"],
            "published": _published(means, row["category"], outcome),
        }
        | {"published_spread": _published(published.SPREAD_OF_OTHERS, row["category"], outcome)}
        for outcome in outcomes
        for row in outcome.probe.summary().to_dicts()
    ]
    every = _over_seeds(rows, "category", "role", "people", "clips")
    # The paper ranks by the model trained without traffic, which comes first.
    first = every.filter(model=every["model"][0]).filter(pl.col("trained_on") == pl.first("trained_on"))
    ranked = first.sort("value", descending=True, maintain_order=True)
    others = ranked.filter(~pl.col("people"))
    large = others.filter(pl.col("clips") >= LEAST_CLIPS)
    names = (large if large.height >= 2 * _EXTREMES else others)["category"].to_list()
    ranks = dict.fromkeys(published.OTHERS, "in the paper") | dict.fromkeys(names[-_EXTREMES:], "bottom 3")
    ranks |= dict.fromkeys(names[:_EXTREMES], "top 3")
    extremes = _in_order(every, [*names[:_EXTREMES], *names[: -_EXTREMES - 1 : -1], *published.OTHERS])
    return {
        "table3": _in_order(every, [*published.VEHICLES, *ranked.filter(role=VEHICLE)["category"]]),
        "table4": _in_order(every, ranked.filter("people")["category"].to_list()),
        "table5": extremes.with_columns(
            rank=pl.col("category").replace_strict(ranks, return_dtype=pl.String)
        ),
        "categories": every,
    }


def correlation_table(material: Material, outcomes: Sequence[Outcome]) -> pl.DataFrame:
    """The paper doesn't say which audio it measured on, so its value stands beside each."""
    rows = []
    for outcome in outcomes:
        values = {site.name: outcome.by_site[site.key].logit_rms_correlation for site in material.sites}
        paper = _published({"": published.RMS_CORRELATION}, "", outcome)
        for audio, value in (values | {"clips": outcome.probe.logit_rms_correlation}).items():
            rows.append(_about(outcome) | {"tested_on": audio, "value": value, "published": paper})
    return _over_seeds(rows, "tested_on")


def statistics_table(material: Material) -> pl.DataFrame:
    """The paper's section 3, for the datasets that were trained on."""
    rows = []
    for index, site in enumerate(material.sites):
        found = Statistics.from_dataset(site.training)
        recorders = found.recorders_by_period.values()
        shares = [found.bus_share, found.occupied_share["6"], *map(found.vehicle_share.get, "1369")]
        values = (
            *(found.hours, found.periods, min(recorders), max(recorders)),
            *(np.mean(list(found.span_hours_by_period.values())), found.locations, found.video_frames),
            *(None if share is None else 100 * share for share in shares),
        )
        for (name, paper), value in zip(published.STATISTICS.items(), values, strict=True):
            rows.append((name, site.name, value, paper[index]))
    schema = {"statistic": pl.String, "dataset": pl.String, "value": pl.Float64, "published": pl.Float64}
    return pl.DataFrame(rows, schema, orient="row")


def _about(outcome: Outcome) -> dict[str, Any]:
    return {"model": outcome.recipe, "trained_on": outcome.trained_on.name if outcome.trained_on else ""}


def _published(pairs: Pairs, key: object, outcome: Outcome) -> float | None:
    if outcome.trained_on is None or outcome.recipe not in PAPERS_RECIPES or key not in pairs:
        return None
    return pairs[key]["ab".index(outcome.trained_on.key)]


def _over_seeds(rows: list[dict[str, Any]], *keys: str) -> pl.DataFrame:
    """Means over seeds, with `seed_sd` for the value."""
    frame, by = pl.DataFrame(rows, infer_schema_length=None), ["model", "trained_on", *keys]
    frame = frame.with_columns(pl.exclude(by).cast(pl.Float64).fill_nan(None))
    frame = frame.with_columns(pl.col("^people$").cast(pl.Boolean), pl.col("^role$").cast(pl.String))
    return frame.group_by(by, maintain_order=True).agg(
        pl.all().mean(), seed_sd=pl.col("value").std(), seeds=pl.len()
    )


def _in_order(every: pl.DataFrame, categories: Sequence[str]) -> pl.DataFrame:
    order = pl.DataFrame({"category": list(dict.fromkeys(categories))}, {"category": pl.String})
    return order.join(every, on="category", maintain_order="left_right")
