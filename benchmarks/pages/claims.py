"""docs/claims.md: the paper's experiment and ablations."""

from pathlib import Path
from statistics import mean

from matplotlib.figure import Figure

from benchmarks.publishing import listing, markdown, spoken, stored

_DROPPERS = {
    "ours": "Our default",
    "ours_without_springs": "… without `bounces`",
    "paper": "The paper's form",
    "gnn": "GNN",
    "constant_velocity": "Constant velocity",
}
# The paper's table, the name here, and the CD that the paper gives.
_VARIANTS = {
    "all_modules": ("", "All modules", 0.055),
    "no_spatial": (5, "No spatial completion", 0.354),
    "no_temporal": (5, "No temporal attention", 0.227),
    "no_transformer": (5, "Message passing for the transformer", 0.197),
    "patch_halved": (6, "Patches of half the size", 0.244),
    "patch_doubled": (6, "Patches of twice the size", 0.169),
    "no_pos_diff": (6, "No PosDiff", 0.372),
    "no_position_aware": (6, "No position-aware attention", 0.107),
    "no_motion_align": (6, "No Motion Align Net", 0.107),
    "lstm": (6, "LSTM", 0.117),
    "mean_pool": (6, "Mean pooling", 0.096),
    "max_pool": (6, "Max pooling", 0.365),
    "neighbours_2": (8, "2 neighbours", 0.564),
    "neighbours_5": (8, "5 neighbours", 0.055),
    "neighbours_10": (8, "10 neighbours", 0.186),
    "align_to_oldest": (11, "Aligned to the oldest frame", 0.25),
    "align_to_newest": (11, "Aligned to the newest frame", 0.131),
    "neither_module": ("", "Neither spatial nor temporal module", None),
}


def _seeds(values: list[float]) -> str:
    return f"{mean(values):.1f} ({min(values):.1f}–{max(values):.1f})"


def _comparison() -> str:
    rows = {spoken(name): row for name, row in stored("comparison").items()}
    rows["Rod, after 2 s"] = stored("rod")
    for row in rows.values():
        row["ratio"] = row["ours"]["error_mm"] / row["gnn"]["error_mm"]
    columns = {
        "Nothing moves": "{ours[still_error_mm]:.1f}",
        "GNN": "{gnn[error_mm]:.1f}",
        "GNN with our tool's frame and senses": "{gnn_in_tool_frame[error_mm]:.1f}",
        "Ours": "{ours[error_mm]:.1f}",
        "Ours over the GNN": "{ratio:.2f}",
    }
    return listing("Data", rows, columns)


def _drop() -> dict[str, str]:
    drop = stored("drop")
    columns = {
        "CD, mm": "{chamfer_mm:.1f}",
        "EMD, mm": "{emd_mm:.1f}",
        "Error, mm": "{error_mm:.1f}",
        "PSNR, dB": "{psnr_db:.1f}",
        "SSIM": "{ssim:.2f}",
        "Training steps": "{steps:.0f}",
    }
    bodies = {spoken(name): row for name, row in drop["bodies"].items()}
    bodies["… noisy"] = drop["two_materials_noisy"]
    return {
        "drop": listing("Mean of six bodies", drop["mean"], columns, _DROPPERS),
        "drop_bodies": markdown(
            ["CD, mm", *bodies],
            (
                [label, *(f"{row[key]['chamfer_mm']:.1f}" if key in row else "" for row in bodies.values())]
                for key, label in _DROPPERS.items()
            ),
        ),
    }


def _ablations() -> str:
    found, best, rows = stored("ablations"), _VARIANTS["all_modules"][2], []
    for key, (table, label, theirs) in _VARIANTS.items():
        drop, rope = found["drop"][key], found["rope"][key]
        ours = _seeds(drop["chamfer_mm"]), _seeds(rope["error_mm"]), round(mean(rope["steps"]))
        rows.append([table, label, f"{theirs / best:.1f}" if theirs and best else "", *ours])
    head = "The paper's CD, over its best", "Drop: CD, mm", "Rope: error, mm", "Rope: steps"
    return markdown(["Table", "Variant", *head], rows)


def _key_points() -> str:
    found, sizes, rows = stored("key_points"), ("half", "default", "more"), []
    for label, key, score in (
        ("Rope, error in mm", "rope", "error_mm"),
        ("Drop, CD in mm", "drop", "chamfer_mm"),
    ):
        counts = ", ".join(str(found[key]["counts"][size]) for size in sizes)
        scores = [found[key][size][score] for size in sizes]
        means = list(map(mean, scores))
        rows.append([f"{label}: {counts}", *map(_seeds, scores), f"{max(means) / min(means):.2f}"])
    head = "Half", "Default", "One and a half", "Worst over best"
    return markdown(["Key points (Table 7), our default", *head], rows)


def tables() -> dict[str, str]:
    return {"comparison": _comparison(), "ablations": _ablations(), "key_points": _key_points()} | _drop()


def plot(folder: Path) -> None:
    rows = stored("amounts")
    pushes, errors_mm = list(map(int, rows)), [row["error_mm"] for row in rows.values()]
    axes = (figure := Figure((5.5, 3.2), layout="constrained")).subplots()
    axes.plot(pushes, errors_mm, "o-", label="Our default")
    for at in zip(pushes, errors_mm, strict=True):
        axes.annotate(f"{at[1]:.1f}", at, (0, 7), textcoords="offset points", ha="center")
    axes.axhline(rows[str(pushes[0])]["still_error_mm"], color="grey", linestyle="--", label="Nothing moves")
    axes.set(xscale="log", xlabel="Pushes collected", ylabel="Prediction error, mm", ylim=(0, None))
    axes.set_xticks(pushes, list(rows))
    axes.minorticks_off()
    axes.legend(frameon=False, loc="center right")
    figure.savefig(folder / "amounts.png", dpi=110)
