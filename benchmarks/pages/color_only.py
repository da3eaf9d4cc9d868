"""The tables of docs/colour-only.md."""

from benchmarks.publishing import listing, stored

_VARIANTS = {
    "full": "The whole clip",
    "cameras_0_1": "Cameras 0 and 1",
    "cameras_0_2": "Cameras 0 and 2",
    "camera_0": "Camera 0 alone (held out)",
    "camera_2": "Camera 2 alone (held out)",
    "from_frame_40": "From frame 40 (held out)",
    "reversed": "Reversed in time",
    "every_sixth": "Every sixth frame",
}
_BLOCK_COLUMNS = {
    "Frames": "{frames}",
    "Last frame, mm": "{last_frame_mm:.1f}",
    "Mean (worst), mm": "{mean_mm:.1f} ({worst_mm:.1f})",
    "Over 20 mm (of those, valid)": "{bad_frames} ({bad_frames_valid})",
    "Under 10 mm but invalid": "{good_frames_invalid}",
    "CPU per frame, s": "{cpu_s_per_frame:.2f}",
}
_TOY_COLUMNS = {
    "Pushes": "{pushes}",
    "Track error, mm": "{error_mm:.1f}",
    "Last frame, mm": "{last_frame_mm:.1f}",
    "Invalid frames": "{lost_frames:.0f}",
}


def tables() -> dict[str, str]:
    result = stored("block_video")
    return {
        "block_video": listing("Input", result["block"], _BLOCK_COLUMNS, _VARIANTS),
        "toy_without_depth": listing("Simulated", result, _TOY_COLUMNS, {"toy": "Plush bear"}),
    }
