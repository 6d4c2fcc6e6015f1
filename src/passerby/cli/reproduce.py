"""`passerby reproduce`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from passerby.cli.console import progress_bars, say
from passerby.cli.dataset_output import end_with, print_blocks
from passerby.cli.options import Device, Scheduler, WorkerCount
from passerby.errors import PasserbyError, require_extra

_QUICK_EPOCHS = 2


def reproduce(
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="For the tables, models and page.")],
    asped_a: Annotated[Path | None, Option(metavar="DIR", help="ASPED v.a, without traffic.")] = None,
    asped_b: Annotated[Path | None, Option(metavar="DIR", help="ASPED v.b, beside a road.")] = None,
    fsd50k: Annotated[
        Path | None, Option(metavar="DIR", help="FSD50K, or any clips that probe reads.")
    ] = None,
    simulated: Annotated[bool, Option("--simulated", help="Use two simulated sites in their place.")] = False,
    sounds: Annotated[
        Path | None,
        Option(metavar="DIR", help="The simulation's sound bank. Default: $PASSERBY_DATA/sounds."),
    ] = None,
    quick: Annotated[
        bool, Option("--quick", help="A tiny simulation, only to see that all of it runs.")
    ] = False,
    seed: Annotated[
        list[int] | None, Option(min=0, help="Repeat it for a mean and spread. Default: 0.")
    ] = None,
    released: Annotated[bool, Option("--released", help="Add rows for the authors' released code.")] = False,
    encoder: Annotated[
        str | None,
        Option(help="One encoder for all recipes. Default: each recipe's own; yamnet if simulated."),
    ] = None,
    weights: Annotated[Path | None, Option(help="The encoder's weights, if not the downloaded ones.")] = None,
    epochs: Annotated[int | None, Option(min=1, max=10_000, help="Default: 20.")] = None,
    cache: Annotated[
        Path | None, Option(metavar="DIR", help="For embeddings. Default: your cache folder.")
    ] = None,
    workers: WorkerCount = None,
    scheduler: Scheduler = None,
    device: Device = "cpu",
) -> None:
    """Make every table and data figure of the paper, beside the published values. Run it again to resume."""
    folders = [folder for folder in (asped_a, asped_b, fsd50k) if folder]
    if len(folders) != (0 if simulated else 3):
        raise PasserbyError("Give either all of --asped-a, --asped-b and --fsd50k, or --simulated.")
    if (quick or sounds) and not simulated:
        raise PasserbyError("--quick and --sounds shape a simulation: add --simulated, or leave them out.")
    require_extra("train")
    from passerby.training.experiments import reproduce as experiments
    from passerby.training.experiments.runs import Settings
    from passerby.training.experiments.sites import QUICK

    settings = Settings(
        recipes=("paper", "released", "default") if released else ("paper", "default"),
        seeds=tuple(dict.fromkeys(seed or [0])),
        encoder=encoder,
        weights=weights,
        epochs=epochs or (_QUICK_EPOCHS if quick else None),
        cache=cache,
        workers=workers,
        scheduler=scheduler,
        device=device,
    )
    with progress_bars() as progress:
        if asped_a and asped_b and fsd50k:
            result = experiments.reproduce(output, asped_a, asped_b, fsd50k, settings, progress, say)
        else:
            result = experiments.reproduce_simulated(
                output, sounds, QUICK if quick else None, settings, progress, say
            )
    print_blocks(result.blocks)
    say(f"Wrote {result.page}")
    end_with(result.problems)
