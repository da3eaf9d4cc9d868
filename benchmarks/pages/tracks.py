"""docs/benchmarks.md: the tracker."""

from benchmarks.publishing import listing, markdown, spoken, stored
from dyg2t_robot.config import OBJECTS

_CASES = {
    "four_cameras": "Four cameras",
    "two_cameras": "Two cameras",
    "one_camera": "One camera",
    "ten_frames_hidden": "Ten frames fully hidden",
    "plain_rope_lengthwise": "Plain rope, pushed along its length",
    "no_depth": "No depth; the first frame's masks given",
    "rope_family": "Rope family",
}
_TERMS = {
    "all": "all terms",
    "registration_alone": "no Gaussians: registration alone",
    "appearance_not_frozen": "appearance not frozen",
}


def _cases() -> str:
    columns = {
        "Track error, mm": "{error_mm:.1f} ({worst_error_mm:.1f})",
        "Last frame, mm": "{last_frame_mm:.1f} ({worst_last_frame_mm:.1f})",
    }
    return listing("Case", stored("tracking"), columns, _CASES)


def _terms() -> str:
    found = stored("tracker_terms")
    rows = {
        f"{tracker}, {_TERMS.get(term, term.replace('_', ' '))}": row
        for key, tracker in (("on_nodes", "Default"), ("free", "Free"))
        for term, row in found[key].items()
    }
    columns = {
        "3D error, mm": "{error_mm:.2f}",
        "3D δ": "{delta_mm:.1f}",
        "2D error, px": "{error_px:.2f}",
        "2D δ": "{delta_px:.1f}",
        "Last frame, mm": "{last_frame_mm:.2f}",
    }
    return listing("Tracker", rows, columns)


def _speed() -> str:
    found, errors = stored("tracker_speed"), "{error_mm:.1f}, {last_frame_mm:.1f}"
    cells = "{first_frame_s:.1f} s", "{frame_s:.3f} s", "{one_core_frame_s:.3f} s", errors
    rows = [[spoken(key), *(cell.format_map(found[key]) for cell in cells)] for key in OBJECTS]
    published = "{first_frame_s:.0f} s", "", "{frame_s:.0f} s", ""
    rows.append(
        ["Rope, on the supplement's schedule", *(c.format_map(found["supplement"]) for c in published)]
    )
    head = "One move, four views", "First frame", "Later frames", "… on one core"
    return markdown([*head, "Track error and last frame's, mm"], rows)


def _memory() -> str:
    labels = {f"track_{count}_pushes": f"{count} pushes" for count in (3, 30)}
    return listing("`track` on one episode", stored("tracker_memory"), {"Peak": "{peak_mb:.0f} MB"}, labels)


def _real_scene() -> str:
    found = stored("real_scene")
    masks = found["prompted_iou"].values()
    iou, psnr_db = ([view[key] for view in found["left_out"].values()] for key in ("iou", "psnr_db"))
    rows = {
        'Masks from "rope" (OWL-ViT, SAM 2.1 tiny) against the published ones': (
            f"IoU {min(masks):.3f} to {max(masks):.3f}, in {found['prompt_seconds']:.0f} s with loading"
        ),
        "The first frame's fit": (
            "{psnr_db:.1f} dB inside the mask, IoU {iou:.3f}, in {seconds:.1f} s".format_map(found["fit"])
        ),
        "Each view left out in turn": (
            f"IoU {min(iou):.3f} to {max(iou):.3f}, {min(psnr_db):.1f} to {max(psnr_db):.1f} dB"
        ),
    }
    return markdown(["On four photographs, with no depth", "Result"], rows.items())


def tables() -> dict[str, str]:
    return {
        "tracking": _cases(),
        "tracker_speed": _speed(),
        "tracker_terms": _terms(),
        "tracker_memory": _memory(),
        "real_scene": _real_scene(),
    }
