"""Options of the commands that read labelled datasets."""

from typing import Annotated, Literal

from typer import Option

SplitOption = Annotated[
    Literal["random", "period", "location"],
    Option("--split", help="The paper's random 10 s segments, or one recording period or location held out."),
]
HeldOut = Annotated[
    str | None,
    Option("--held-out", metavar="NAME", help="The period or location to test on. Default: the last."),
]
