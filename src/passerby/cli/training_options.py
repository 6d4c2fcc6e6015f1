"""Options of the commands that write a model."""

from pathlib import Path
from typing import Annotated

from typer import Option

ModelOutput = Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The model file to write.")]
