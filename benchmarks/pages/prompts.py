"""The tables of docs/prompts.md."""

from typing import Any

from benchmarks.publishing import listing, markdown, stored

_ABSENT_LABELS = {
    "tables": '"rope" on real tables with other objects',
    "wrong_text": '"banana" on the cable frames',
    "erased_cable": '"purple cable" on cable frames with the cable inpainted',
}
_CABLE_COLUMNS = {
    "Length, mm": lambda row: f"{1000 * row['length_m']:.0f}",
    "Length error": "{length_error_percent:+.1f}%".format_map,
    "Mean distance, mm": "{mean_distance_mm:.1f}".format_map,
    "Largest distance, mm": "{max_distance_mm:.1f}".format_map,
    "Within 5% and 3 mm": lambda row: "yes" if row["within_tolerance"] else "no",
}


def _format_cable_row(name: str, row: dict[str, Any]) -> list[str]:
    cells = [
        format_cell(row) if "length_m" in row else "not found" for format_cell in _CABLE_COLUMNS.values()
    ]
    return [name + " (tuning)" * row["used_for_tuning"], f"{1000 * row['expected_length_m']:.0f}", *cells]


def tables() -> dict[str, str]:
    result = stored("real_prompts")
    cable_rows = [_format_cable_row(name, row) for name, row in result["cables"].items()]
    absent_columns = {"Frames": "{frame_count}", "False alarms": "{false_alarm_count}"}
    return {
        "prompted_cables": markdown(["Frame", "Expected length, mm", *_CABLE_COLUMNS], cable_rows),
        "absent_objects": listing("Absent object", result["absent"], absent_columns, _ABSENT_LABELS),
    }
