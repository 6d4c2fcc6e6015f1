"""The file that marks a folder of simulated audio, so that every result from it can say so."""

from pathlib import Path

SIMULATION_MARKER = "simulated.json"


def is_simulated(path: Path) -> bool:
    """Whether this absolute path lies in a folder that `simulate` wrote."""
    return any((folder / SIMULATION_MARKER).is_file() for folder in (path, *path.parents))
