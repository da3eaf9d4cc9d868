"""docs/benchmarks.md: calibration, recording and kills."""

from benchmarks.publishing import listing, markdown, stored

_CHANGES = {
    "One camera moved by 2 cm, level or in any direction": ("moved_level", "moved_any_way"),
    "Two cameras swapped": ("swapped",),
}
_COUNTS = {
    "cases": "Cases",
    "refused": "Refused",
    "named": "Culprits named",
    "named_alone": "No other camera named",
}


def _calibration() -> dict[str, str]:
    found = stored("calibration")
    errors = {
        "position_mm": "Position, mm",
        "angle_deg": "Angle, degrees",
        "tool_mm": "The tool's length, mm",
    }
    spread = {"Median": "{median:.2f}", "Worst": "{worst:.2f}"}
    scenes = found["agreement"].values()
    agreement = (
        [label, *(sum(scene[key][count] for scene in scenes for key in keys) for count in _COUNTS)]
        for label, keys in _CHANGES.items()
    )
    untouched = [sum(scene["untouched"][count] for scene in scenes) for count in ("cases", "refused")]
    poses = {"Caliscope's poses": "reference", "Ours": "ours", "Ours, held out": "held_out"}
    apart = {head: f"{{{key}[0]:.1f}}, {{{key}[1]:.2f}}" for head, key in poses.items()}
    pairs = {key: key.replace("cam", "").replace("-", ", ") for key in found["real_photos"]}
    return {
        "calibration": listing("Error against truth", found["simulated"], spread, errors),
        "agreement": markdown(["Change", *_COUNTS.values()], [["None", *untouched, "", ""], *agreement]),
        "real_photos": listing("Cameras", found["real_photos"], apart, pairs),
    }


def _recording() -> str:
    strokes = {
        "40 s, default depth": "40 s, 848×480 (the default)",
        "40 s": "40 s, 1280×720",
        "4 s": "4 s, 1280×720",
    }
    columns = {
        "Frames kept": "{kept:,}",
        "Dropped": "{dropped}",
        "Cores": "{cores:.2f}",
        "Disk": "{disk_mb:,.0f} MB",
        "Peak memory": "{peak_mb:,.0f} MB",
    }
    return listing("Stroke, and depth", stored("recording"), columns, strokes)


def _kills() -> str:
    found = stored("kills")
    rows = (
        [f"`{command}`", found["kills"][command], statuses.count(4), statuses.count(0)]
        for command, statuses in found["full_disk_statuses"].items()
    )
    return markdown(["Command", "Kills", "Small disk: exited with 4", "… had room"], rows)


def tables() -> dict[str, str]:
    return _calibration() | {"recording": _recording(), "kills": _kills()}
