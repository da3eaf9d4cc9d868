"""docs/benchmarks.md: what the models predict, and how they improve."""

from benchmarks.publishing import listing, markdown, stored

_OBJECTS = {
    "default_rope": "Default rope",
    "rope_family": "Rope family",
    "known_toys": "Toys of known shapes",
    "new_toys": "Toys of new shapes",
    "stiff_cloth": "Stiff cloth",
    "limp_cloth": "Limp cloth",
}
_ADAPTED = {
    "familiar_rope": "Familiar rope: 100 kPa, 0.6",
    "familiar_toy": "Familiar toy: 3 kPa, 0.6",
    "familiar_cloth": "Familiar cloth: 30 kPa, 0.6",
    "stiff_slippery_rope": "Stiff, slippery rope: 2,000 kPa, 0.2",
    "limp_grippy_rope": "Limp, grippy rope: 10 kPa, 1.2",
    "hard_slippery_toy": "Hard, slippery toy: 50 kPa, 0.15",
    "soft_grippy_toy": "Soft, grippy toy: 0.5 kPa, 1.1",
    "stiff_slippery_cloth": "Stiff, slippery cloth: 300 kPa, 0.2",
    "limp_grippy_cloth": "Limp, grippy cloth: 0.5 kPa, 1.2",
}
_VIDEOS = {f"{count}_moves_{keys}": f"{count}, {keys}" for count in (1, 5) for keys in ("resampled", "fixed")}


def _prediction() -> dict[str, str]:
    found = stored("prediction")
    errors = {"Moves": "{moves}", "Error": "{error_mm:.1f}", "Nothing moves": "{still_error_mm:.1f}"}
    more = {
        "Points that moved over 5 mm": "{error_of_moved_points_mm:.1f}",
        "Worst move": "{worst_move_mm:.1f}",
        "90% bound, and moves within it": "{bound_mm:.1f}, {within_bound:.0%}",
        "Track error": "{track_error_mm:.1f} ({worst_track_error_mm:.1f})",
        "… in the last frame": "{last_frame_mm:.1f}",
    }
    folds = {label: found[key]["folds"] for key, label in _OBJECTS.items() if "folds" in found[key]}
    return {
        "prediction": listing("Object", found, errors | more, _OBJECTS),
        "predicted_folds": listing("Folds alone", folds, errors),
    }


def _adaptation() -> str:
    columns = {
        "Error before, mm": "{before_mm:.1f}",
        "After": "{after_mm:.1f}",
        "Cut": "{cut:.0%}",
        "Least cut": "{least_cut:.0%}",
        "Episodes that kept a change": "{share_kept:.0%}",
        "Longest for a move": "{longest_s:.1f} s",
    }
    return listing("Object: stiffness, friction", stored("adaptation"), columns, _ADAPTED)


def _guidance() -> str:
    found = stored("guidance")
    head = (f"Random: {moves}" for moves in found["random_moves"])
    seeds = zip(found["random_error_mm"], found["guided_error_mm"], found["moves_saved"], strict=True)
    return markdown(
        ["Seed", *head, f"Guided: {found['guided_moves']}", "Pushes saved"],
        (
            [seed, *(f"{error_mm:.1f} mm" for error_mm in (*random_mm, guided_mm)), round(saved)]
            for seed, (random_mm, guided_mm, saved) in enumerate(seeds, 1)
        ),
    )


def _video() -> str:
    columns = {
        "Chamfer, mm": "{chamfer_mm:.1f}",
        "EMD, mm": "{emd_mm:.1f}",
        "J": "{j:.3f}",
        "F": "{f:.3f}",
        "J&F": "{j_and_f:.3f}",
        "PSNR, dB": "{psnr_db:.1f}",
        "SSIM": "{ssim:.2f}",
    }
    return listing("Pushes chained, key points", stored("video"), columns, _VIDEOS)


def _real_rope() -> str:
    found = stored("real_rope")
    predicted_mm, replayed_mm, closed = found["predicted_mm"], found["replayed_mm"], found["closed_loop"]
    replay = "{refused_in_replay} refused, {backed_off_in_replay} begun farther back".format_map(found)
    runs = (
        ("`plan --start`, as predicted", len(predicted_mm) - 1, predicted_mm[0], predicted_mm[-1]),
        (
            "Those pushes replayed blind on a simulated rope of that shape and size",
            f"{len(replayed_mm) - 1}: {replay}",
            replayed_mm[0],
            replayed_mm[-1],
        ),
        ("The closed loop on that simulated rope", closed["pushes"], replayed_mm[0], closed["true_mm"]),
    )
    scan = "From its scan ({length:.0f} × {thickness:.0f} mm) to the arc".format_map(found["rope_mm"])
    rows = ([label, pushes, f"{first:.0f} to {last:.1f}"] for label, pushes, first, last in runs)
    return markdown([scan, "Pushes", "Chamfer, mm"], rows)


def tables() -> dict[str, str]:
    return _prediction() | {
        "adaptation": _adaptation(),
        "guidance": _guidance(),
        "video": _video(),
        "real_rope": _real_rope(),
    }
