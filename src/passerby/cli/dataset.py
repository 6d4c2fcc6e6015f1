"""`passerby dataset`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from passerby.cli.console import progress_bars, say
from passerby.cli.dataset_options import AsJson, HeldOut, LabelRadius, Root, SplitOption
from passerby.cli.dataset_output import end_with, print_blocks
from passerby.cli.options import Seed


def dataset(
    root: Root,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="DIR", help="Also write a page and the figures here.")
    ] = None,
    radius: LabelRadius = None,
    as_json: AsJson = False,
    export_split: Annotated[
        Path | None,
        Option(metavar="CSV", help="Write the split that train makes with the next three options."),
    ] = None,
    split: SplitOption = "random",
    held_out: HeldOut = None,
    seed: Seed = 0,
) -> None:
    """Check a labelled dataset, and give its statistics and figures."""
    import json
    from dataclasses import asdict

    from passerby.datasets.opening import open_dataset
    from passerby.datasets.positions import write_split
    from passerby.datasets.splits import PARTS, make_split
    from passerby.datasets.statistics import Statistics, usual_radius_m
    from passerby.datasets.summary import simulation_note, statistics_grids, write_summary

    with progress_bars() as progress:
        opened = open_dataset(root, need_audio=False, progress=progress)
    statistics = Statistics.from_dataset(opened)
    if as_json:
        print(json.dumps(asdict(statistics), indent=2))
    else:
        print_blocks([*simulation_note(opened.simulated), *statistics_grids(statistics, opened.has_radii)])
    if export_split:
        write_split(opened, make_split(opened, split, seed, held_out).codes, PARTS, export_split)
    if output:
        say(f"Wrote {write_summary(opened, statistics, radius or usual_radius_m(opened), output)}")
    elif not as_json:
        say("Add -o DIR for the figures of people by hour and over time.")
    end_with(opened.problems)
