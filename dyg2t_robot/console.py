"""Messages and progress. Text is printed as it is, never as markup."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress

_console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
say = _console.print


@contextmanager
def progress(title: str, total: float) -> Iterator[Callable[[float], None]]:
    """Yields a function that adds to the work done. A log gets a line for each tenth, not a bar."""
    with Progress(console=_console, transient=True, disable=not _console.is_terminal) as bar:
        task = bar.add_task(title, total=total)
        tenths = 0

        def advance(amount: float) -> None:
            nonlocal tenths
            bar.advance(task, amount)
            now = int(bar.tasks[0].percentage // 10)
            if now > tenths and not _console.is_terminal:
                say(f"{title}: {10 * now}%")
            tenths = now

        yield advance


@contextmanager
def hushed(quiet: bool) -> Iterator[None]:
    before, _console.quiet = _console.quiet, quiet
    try:
        yield
    finally:
        _console.quiet = before


@contextmanager
def relayed(send: Callable[[str], None]) -> Iterator[None]:
    """What this thread says meanwhile goes to `send`, for the process that the user sees."""
    try:
        with _console.capture() as captured:
            yield
    finally:
        if text := captured.get():
            send(text.removesuffix("\n"))
