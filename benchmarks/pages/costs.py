"""Time and memory: of whole commands, of reading a goal's file, and of the viewer."""

from typing import Any

from benchmarks.publishing import listing, markdown, spoken, stored

_COMMANDS = {
    "help": ("`plan --help`", ""),
    "first_demo": ("`demo`, with every kernel still to compile", "{true_mm:.1f} mm after {pushes} pushes"),
    "ten_push_plan": ("`plan`, 10 pushes", "Decisions of {median_decision_s:.2f} s in the median"),
    "from_scratch": (
        "`demo --from-scratch`",
        "{true_mm:.1f} mm after {pushes} pushes (`{status}`), {disk_mb:.0f} MB on disk",
    ),
}
_FILES = {
    "binary.ply": "PLY, binary",
    "big_endian_double.ply": "PLY, big-endian doubles",
    "ascii_normals_colours.ply": "PLY, ASCII with normals and colours",
    "gaussians.ply": "PLY of Gaussians",
    "mesh.ply": "PLY with ten million triangles",
    "ascii.pcd": "PCD, ASCII",
    "binary.pcd": "PCD, binary",
    "compressed.pcd": "PCD, compressed",
    "blanks.xyz": "XYZ",
    "commas.csv": "CSV",
    "array.npy": "NPY",
    "points.obj": "OBJ, points alone",
    "binary.stl": "STL, binary",
    "ascii.stl": "STL, ASCII",
}
_VIEWER = {
    "The first frame of a {frames}-frame episode": "{open_s:.1f} s; {worst_open_s:.1f} s at worst of five",
    "The same in Chromium, which draws in software there": "{browser_open_s:.1f} s",
    "The model is ready for dragging": "{model_ready_s:.1f} s",
    "A dragged push is answered": "{push_ms[median]:.0f} ms; {push_ms[worst]:.0f} ms at worst of thirty",
    "The slider shows another frame": "{slider_ms[median]:.0f} ms; {slider_ms[worst]:.0f} ms at worst",
    "A second `plan --dry-run` prints its first move": "{second_dry_run[first_move_s]:.1f} s",
}
_AXES = ("usual", "episodes", "frames", "pixels", "points", "key_points", "samples")
_CALLED = {"export": "convert --to", "import": "convert --from"}


def _commands() -> str:
    found, rows = stored("commands"), []
    for key, (label, outcome) in _COMMANDS.items():
        peak = "{peak_mb:,.0f} MB" if outcome else ""
        rows.append([label, *(cell.format_map(found[key]) for cell in ("{seconds:.1f} s", peak, outcome))])
    return markdown(["Command", "Time", "Peak memory", "Outcome"], rows)


def _cost(row: dict[str, Any] | None) -> str:
    return "{seconds:.1f} ({call_seconds:.1f}), {peak_mb:.0f}".format_map(row) if row else ""


def _scaling() -> str:
    head = (f"{spoken(axis)} × {9 if axis == 'pixels' else 10}" for axis in _AXES[1:])
    rows = (
        [f"`{_CALLED.get(command, command)}`, {object}", *(_cost(axes.get(axis)) for axis in _AXES)]
        for command, objects in stored("scaling").items()
        for object, axes in objects.items()
    )
    return markdown(["Command", "Usual", *head], rows)


def tables() -> dict[str, str]:
    viewer = stored("viewer")
    file = {"Size, MB": "{file_mb:,.0f}", "Seconds": "{seconds:.1f}", "Peak, MB": "{peak_mb:.0f}"}
    return {
        "commands": _commands(),
        "scaling": _scaling(),
        "targets": listing("File", stored("targets")["five_million"], file, _FILES),
        "viewer": markdown(
            ["", "Time"], ([cell.format_map(viewer) for cell in row] for row in _VIEWER.items())
        ),
    }
