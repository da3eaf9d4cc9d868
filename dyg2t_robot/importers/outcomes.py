"""A conversion's folder, which appears whole or not at all, and its account of each recording."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from dyg2t_robot.console import say
from dyg2t_robot.errors import BadInput
from dyg2t_robot.files import claim, require_unused, write_manifest

REPORT = "convert.json"
_MAX_LINES = 20


@dataclass
class Outcome:
    source: str
    written: str | None = None
    skipped: str | None = None  # why
    frames: int = 0
    notes: list[str] = field(default_factory=list)
    group: str | None = None
    share_in_masks: dict[str, float] = field(default_factory=dict)
    world_from_source: list[list[float]] | None = None


@contextmanager
def staged(out: Path) -> Iterator[Path]:
    """Yields a hidden folder, whose content then moves into `out`. That may exist, if it is empty."""
    require_unused(out)
    existed, hidden = out.exists(), out / ".partial-convert"
    with claim(out):
        require_unused(out)
        shutil.rmtree(hidden, ignore_errors=True)
        hidden.mkdir()
        try:
            yield hidden
        except BaseException:
            shutil.rmtree(hidden if existed else out)
            raise
        for path in sorted(hidden.iterdir(), key=lambda path: path.suffix == ".json"):
            path.rename(out / path.name)
        hidden.rmdir()


def report(folder: Path, settings: dict[str, Any], outcomes: list[Outcome]) -> list[Outcome]:
    """Writes and says what happened. Returns what was converted, and refuses if nothing was."""
    sources: dict[str, list[str]] = {}
    for outcome in sorted(outcomes, key=lambda outcome: not outcome.skipped):
        for text in [f"skipped: {outcome.skipped}"] * bool(outcome.skipped) + outcome.notes:
            sources.setdefault(text, []).append(outcome.source)
    lines = [
        f"{first}{f' and {len(more)} more' if more else ''}: {text}"
        for text, (first, *more) in sources.items()
    ]
    if not (done := [outcome for outcome in outcomes if outcome.written]):
        raise BadInput("\n  ".join(["nothing could be converted", *lines[:_MAX_LINES]]))
    write_manifest(folder / REPORT, {"settings": settings, "recordings": list(map(asdict, outcomes))})
    for line in lines[:_MAX_LINES]:
        say(line)
    if len(lines) > _MAX_LINES:
        say(f"{REPORT} has {len(lines) - _MAX_LINES} more remarks.")
    return done
