from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from passerby.cli.console import progress_bars, say
from passerby.cli.options import Seed, WorkerCount


def simulate(
    root: Annotated[Path, Option("--output", "-o", metavar="ROOT", help="A new folder for the dataset.")],
    preset: Annotated[Literal["roadside", "courtyard"], Option(help="The kind of site.")] = "roadside",
    hours: Annotated[float, Option(help="Length of each recording period.")] = 1.0,
    start: Annotated[str, Option(help="When the first period starts.")] = "2024-05-06 08:00",
    tz: Annotated[str, Option(help="The site's time zone.")] = "America/New_York",
    locations: Annotated[int, Option(help="Locations, each with its own people and acoustics.")] = 1,
    recorders: Annotated[int, Option(help="Recorders at each location, 10 m apart.")] = 2,
    periods: Annotated[int, Option(help="Recording periods, whole weeks apart.")] = 1,
    duty: Annotated[
        str | None, Option(metavar="ON/CYCLE", help="Record only part of the time, such as 1min/5min.")
    ] = None,
    sounds: Annotated[
        Path | None, Option(metavar="BANK", help="A sound bank's folder. Default: synthesised sounds.")
    ] = None,
    split: Annotated[
        str | None, Option(help="The bank's split (default: train). Alone, it uses $PASSERBY_DATA/sounds.")
    ] = None,
    people: Annotated[bool, Option(help="With --no-people, the same street is empty.")] = True,
    noise: Annotated[Path | None, Option(help="An audio file to loop as a further steady noise.")] = None,
    noise_dba: Annotated[float, Option(min=0, max=100, help="The level of --noise.")] = 55.0,
    seed: Seed = 0,
    workers: WorkerCount = None,
) -> None:
    """Write a labelled street or courtyard in ASPED's layout."""
    from passerby.audio.stream import load_mono
    from passerby.simulation import writing
    from passerby.simulation.site import AddedNoise
    from passerby.simulation.sounds import Sounds
    from passerby.times import localise, parse_moment, parse_zone

    zone = parse_zone(tz)
    with progress_bars() as progress:
        written = writing.simulate(
            root,
            preset,
            hours=hours,
            seed=seed,
            sounds=Sounds.from_bank(sounds, split or "train") if sounds or split else None,
            start=localise(parse_moment(start), zone).astimezone(zone),
            locations=locations,
            recorders=recorders,
            periods=periods,
            duty_cycle=writing.DutyCycle.from_text(duty) if duty else None,
            people=people,
            added_noise=AddedNoise(load_mono(noise), noise_dba) if noise else None,
            workers=workers,
            progress=progress,
        )
    say(
        f"Simulated {written.audio_s / 3600:.2f} h of {preset} audio from {written.recorder_count} "
        f"recorder{'s' * (written.recorder_count > 1)} in {root}. Sounds: {written.sounds}."
    )
