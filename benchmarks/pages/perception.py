"""docs/perception-results.md: perception on real depth and on the simulated cameras."""

from collections import Counter
from statistics import median
from typing import Any

from benchmarks.publishing import markdown, spoken, stored
from dyg2t_robot.config import OBJECTS

_PLANNING_LABELS = {"d435": "D435", "miscalibrated": "D455 with 5 mm of calibration error"}


def _format_cables() -> str:
    cables = stored("real_depth")["cables"].values()
    columns = {
        "Length error, %": "length_error_percent",
        "Mean distance from the centre line, mm": "mean_distance_mm",
        "Largest distance, mm": "max_distance_mm",
    }
    values = {label: [abs(cable[key]) for cable in cables] for label, key in columns.items()}
    rows = ([label, f"{median(row):.1f}", f"{max(row):.1f}"] for label, row in values.items())
    return markdown([f"{len(cables)} cables", "Median", "Worst"], rows)


def _format_bare_tables() -> str:
    rows = (
        [
            name,
            f"{scores['rope']['noise_mm']:.1f}",
            *(f"{scores[object_name]['object_percent']:.2f}" for object_name in OBJECTS),
            sum(score["false_object"] or score["unexplained_point_count"] > 0 for score in scores.values()),
        ]
        for name, scores in stored("real_depth")["tables"].items()
    )
    columns = (f"Taken for {object_name}, %" for object_name in OBJECTS)
    return markdown(["Scene", "Estimated noise, mm", *columns, "False alarms"], rows)


def _format_lengths() -> str:
    rows = []
    for model, by_camera_count in stored("perception")["lengths"].items():
        for camera_count, errors in by_camera_count.items():
            sizes = [abs(error) for error in errors if error is not None]
            within_count, missing_count = sum(size <= 2 for size in sizes), len(errors) - len(sizes)
            rows.append(
                [
                    model.upper(),
                    camera_count,
                    f"{median(sizes):.1f}",
                    f"{max(sizes):.1f}",
                    within_count,
                    missing_count,
                ]
            )
    return markdown(["Model", "Cameras", "Median error, %", "Worst, %", "Within 2%", "Refused"], rows)


def _format_counts(label: str, counts: dict[str, Any]) -> list[object]:
    def format_part(part: str, whole: str) -> str:
        return f"{counts[part]} ({counts[part] / counts[whole]:.0%})" if counts[whole] else ""

    wrong = counts["wrong"], format_part("wrong_invalid", "wrong"), format_part("wrong_named", "wrong")
    return [label, counts["frames"], *wrong, counts["right"], format_part("right_invalid", "right")]


def _format_stages() -> str:
    results = stored("perception")
    rows = [
        _format_counts(f"Rope: {spoken(stage).lower()}", counts) for stage, counts in results["rope"].items()
    ]
    for object_name in OBJECTS:
        totals = Counter[str]()
        for counts in results[object_name].values():
            totals.update(counts)
        rows.append(_format_counts(f"**{spoken(object_name)}: all stages**", totals))
    head = ["Stage", "Frames", "Over 10 mm", "… invalid", "… with the true cause", "Within 3 mm", "… invalid"]
    return markdown(head, rows)


def _format_planning() -> str:
    rows = []
    for key, label in _PLANNING_LABELS.items():
        last_mm, statuses = (stored("perception")[key][name] for name in ("last_mm", "statuses"))
        failed_count = statuses.get("lost", 0) + statuses.get("fault", 0)
        within_count = sum(error_mm <= 10 for error_mm in last_mm)
        rows.append(
            [label, len(last_mm), f"{median(last_mm):.1f}", f"{max(last_mm):.1f}", within_count, failed_count]
        )
    return markdown(
        ["Cameras", "Tasks", "Median, mm", "Worst, mm", "Within 10 mm", "`lost` or `fault`"], rows
    )


def tables() -> dict[str, str]:
    return {
        "real_cables": _format_cables(),
        "bare_tables": _format_bare_tables(),
        "rope_lengths": _format_lengths(),
        "staged_failures": _format_stages(),
        "planning_by_camera": _format_planning(),
    }
