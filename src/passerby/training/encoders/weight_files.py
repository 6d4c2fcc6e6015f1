"""Where downloaded weights are looked for."""

from pathlib import Path

from passerby.datasets.bank import default_bank_folder
from passerby.datasets.publishers import weights_folder
from passerby.errors import PasserbyError


def find_weights(encoder: str, file_name: str, given: Path | None) -> Path:
    """The file that was given, or `file_name` in the given folder, the downloads or the reference data."""
    if given is None:
        places = [weights_folder() / file_name, default_bank_folder().parent / "weights" / file_name]
    else:
        places = [given / file_name if given.is_dir() else given]
    for place in places:
        if place.is_file():
            return place
    raise PasserbyError(
        f"The {encoder} weights are not at {places[0]}: run `passerby download {encoder}`, "
        "or say where they are with --weights."
    )
