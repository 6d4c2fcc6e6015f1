"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

ModelFile = Annotated[Path | None, Option("--model", help="A model file. Default: the built-in model.")]
Radius = Annotated[int | None, Option("--radius", help="Radius in metres, for a model that has radii.")]
Channel = Annotated[
    int | None, Option("--channel", min=1, help="Use only this channel, counted from 1. Default: the mix.")
]
WorkerCount = Annotated[int | None, Option("--workers", min=1, help="Local workers. Default: one per core.")]
Scheduler = Annotated[
    str | None, Option("--scheduler", metavar="ADDRESS", help="Run on the Dask cluster at this address.")
]
Device = Annotated[Literal["cpu", "cuda"], Option("--device", help="Where the network runs.")]
Seed = Annotated[int, Option("--seed", min=0, help="The same seed gives the same result.")]
