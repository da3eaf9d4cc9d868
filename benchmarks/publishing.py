"""Writes stored results into the docs, as tables and plots.

`benchmarks/pages/NAME.py` has `tables()`, which gives Markdown by name, and may have `plot(folder)`.
A page holds a table between `<!-- table NAME -->` and `<!-- end -->`.
"""

import json
import pkgutil
import re
from collections.abc import Iterable, Mapping, Sequence
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

ROOT = Path(__file__).parents[1]
RESULTS = ROOT / "benchmarks" / "results"
_PLACE = re.compile(r"(<!-- table (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def stored(name: str) -> Any:
    """Empty for a benchmark that has not been run."""
    return json.loads(path.read_text()) if (path := RESULTS / f"{name}.json").exists() else {}


def markdown(head: Sequence[object], rows: Iterable[Sequence[object]]) -> str:
    first, *others = (f"| {' | '.join(map(str, row))} |" for row in (head, *rows))
    return "\n".join([first, "|---" * len(head) + "|", *others])


def listing(
    corner: str,
    records: Mapping[str, Any],
    columns: Mapping[str, str],
    labels: Mapping[str, str] | None = None,
) -> str:
    """A row for each record, or for those in `labels`. `columns` has each heading's format string."""
    rows = (
        [label, *(cell.format_map(records[key]) for cell in columns.values())]
        for key, label in (labels or {key: key for key in records}).items()
    )
    return markdown([corner, *columns], rows)


def spoken(key: str) -> str:
    return key.replace("_", " ").capitalize()


def _pages() -> list[ModuleType]:
    found = pkgutil.iter_modules([str(ROOT / "benchmarks" / "pages")])
    return [import_module(f"benchmarks.pages.{module.name}") for module in found]


def filled_docs() -> dict[Path, str]:
    """What each file should hold."""
    tables = {name: text for page in _pages() for name, text in page.tables().items()}
    return {
        path: _PLACE.sub(lambda place: f"{place[1]}\n{tables[place[2]]}\n\n{place[3]}", path.read_text())
        for path in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))
    }


def publish() -> None:
    for path, text in filled_docs().items():
        path.write_text(text)
    for page in _pages():
        if hasattr(page, "plot"):
            page.plot(ROOT / "docs")


if __name__ == "__main__":
    publish()
