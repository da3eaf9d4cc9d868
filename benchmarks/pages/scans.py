"""docs/scans.md: one-sided clouds as a start and as a target."""

from typing import Any

from benchmarks.publishing import markdown, stored


def _format_row(label: str, result: dict[str, Any]) -> list[str]:
    errors, worst_mm = result["size_error_percent"], result["worst_copy_mm"]
    return [
        label,
        "{fitted_count} of {scan_count}".format_map(result),
        "unknown" if errors is None else "{:+.1f} to {:+.1f}".format(*errors),
        "{reached_count} of {fitted_count}".format_map(result),
        "" if worst_mm is None else f"{worst_mm:.1f}",
    ]


def tables() -> dict[str, str]:
    head = "Scans", "Fitted", "Length or area error, %", "Moved copy reached", "Worst Chamfer distance, mm"
    return {"real_clouds": markdown(head, (_format_row(*item) for item in stored("real_clouds").items()))}
