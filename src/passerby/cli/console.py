"""Messages and progress bars, which go to standard error."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from passerby.progress import Progress


def say(message: str) -> None:
    """Print a message as plain text, since it may quote a user's file name."""
    print(message, file=sys.stderr)


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """Give a listener that draws one bar for each stage it hears of."""
    from rich.console import Console
    from rich.progress import BarColumn, TaskID, TaskProgressColumn, TextColumn, TimeRemainingColumn
    from rich.progress import Progress as Bars

    console = Console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    tasks: dict[str, TaskID] = {}
    with Bars(
        *columns,
        TimeRemainingColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        refresh_per_second=4,
        disable=not console.is_terminal,
    ) as bars:

        def update(stage: str, done: float, total: float) -> None:
            if stage not in tasks:
                tasks[stage] = bars.add_task(stage)
            bars.update(tasks[stage], completed=done, total=total)

        yield update
