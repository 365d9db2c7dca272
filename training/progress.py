"""Progress bars with the time left."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress
from rich.console import Console


@contextmanager
def progress_bar(label: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yields a function to call with the number done so far.

    Where stderr is a log, as under `ray submit`, it prints a line at each twentieth instead.
    """
    console = Console(stderr=True)
    columns = (
        progress.TextColumn(label),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(elapsed_when_finished=True),
    )
    with progress.Progress(*columns, console=console) as bar:
        task = bar.add_task(label, total=total, start=False)
        shown = 0

        def advance(done: int) -> None:
            nonlocal shown
            if not bar.tasks[task].started:  # work that a resume skips says nothing about speed
                bar.reset(task, completed=done)
            bar.update(task, completed=done)
            if not console.is_terminal and shown < 20 * done // total < 20:
                shown = 20 * done // total
                console.print(bar.get_renderable())

        yield advance
