"""docs/comparisons.md: speed beside others, and the figures that the project aims at."""

from collections.abc import Iterator
from statistics import median

from benchmarks.pages.planning import moves_to_near, within
from benchmarks.publishing import listing, markdown, spoken, stored
from dyg2t_robot.config import OBJECTS

# What, the figure, the aim, and whether it is met.
Aim = tuple[str, str, str, bool]

_OBJECTS = {object: spoken(object) for object in OBJECTS}
_SEARCHES = {
    "ours": "Ours, as `plan` runs it",
    "ours_tuned": "Ours, tuned",
    "pytorch_mppi": "pytorch_mppi, tuned",
    "with_our_proposals": "… given our proposals",
}


def _at_most(what: str, figure: float, aim: float, form: str = "{:.2f}") -> Aim:
    return what, form.format(figure), f"≤ {form.format(aim)}", figure <= aim


def _at_least(what: str, figure: float, aim: float) -> Aim:
    return what, f"{figure:,.0f}", f"≥ {aim:,}", figure >= aim


def _accuracy() -> Iterator[Aim]:
    rope, learnt = stored("planning"), stored("comparison")["rope"]
    yield _at_most("Rope after 10 pushes: median", median(rope["ours"]["last_mm"]), 7, "{:.1f} mm")
    yield _at_least("… tasks of 30 within 10 mm", within(rope["ours"], 10), 27)
    for object, table in stored("gs_dynamics").items():
        ratio = table["ours"]["above_floor_mm"] / table["gs_dynamics"]["above_floor_mm"]
        yield _at_most(f"Final error above the floor, over GS-Dynamics' method's: {object}", ratio, 0.5)
    for object, table in (("rope", rope), ("toy", stored("planning_toy")["all"])):
        ratio = moves_to_near(table["ours"]) / moves_to_near(table["rule"])
        yield _at_most(f"Moves to 20 mm, over the rule's: {object}", ratio, 0.5)
    yield _at_most("Rope prediction error", learnt["ours"]["error_mm"], 2.5, "{:.1f} mm")
    yield _at_most("… over the GNN's", learnt["ours"]["error_mm"] / learnt["gnn"]["error_mm"], 0.5)


def _speed() -> Iterator[Aim]:
    rollouts, searches, frames = stored("rollouts"), stored("searches"), stored("tracker_speed")
    yield _at_least("Rope rollouts a second", per_s := max(rollouts["rope"]["per_s"].values()), 10_000)
    yield _at_least(
        "… times the GNN's as published", per_s / rollouts["wide_gnn_per_s"]["published_steps"], 300
    )
    what = f"Time to {searches['shares'][1]:.0%} of the gain, over pytorch_mppi's: both tuned"
    for label, ours in ((what, "ours_tuned"), ("… ours as `plan` runs it", "ours")):
        yield _at_most(label, searches[ours]["median_s"][1] / searches["pytorch_mppi"]["median_s"][1], 0.5)
    for object, aim_s in (("rope", 0.25), ("cloth", 1)):
        yield _at_most(f"Decision: {object}", rollouts[object]["decision"]["median_s"], aim_s, "{:.2f} s")
    for object in _OBJECTS:
        yield _at_most(
            f"Tracking a frame of four views: {object}", frames[object]["frame_s"], 0.1, "{:.3f} s"
        )
    faster = frames["supplement"]["frame_s"] / frames["rope"]["one_core_frame_s"]
    yield _at_least("… rope, times the papers' speed, each on one core", faster, 200)
    demo = stored("commands")["from_scratch"]
    yield _at_most("`demo --from-scratch`", demo["seconds"] / 60, 6, "{:.1f} min")
    yield _at_most("… its final error", demo["true_mm"], 12, "{:.1f} mm")


def _rollouts() -> str:
    found = stored("rollouts")
    columns = {
        "Rollouts a second, in batches of 200": "{per_s[of_200]:,.0f}",
        "… of 2,000": "{per_s[of_2000]:,.0f}",
        "Decision": "{decision[median_s]:.2f} s",
        "… at worst": "{decision[worst_s]:.2f} s",
    }
    return listing("Bundled model", found, columns, _OBJECTS)


def _wide_gnn() -> str:
    found = stored("rollouts")
    ours_per_s = max(found["rope"]["per_s"].values())
    labels = {"published_steps": "Steps of 1 cm, as published", "our_steps": "Our steps of 4 cm"}
    rates = ((label, found["wide_gnn_per_s"][key]) for key, label in labels.items())
    return markdown(
        ["The GNN at width 512", "Rope rollouts a second", "Ours is faster by"],
        ([label, f"{per_s:.1f}", f"{ours_per_s / per_s:.0f}×"] for label, per_s in rates),
    )


def _searches() -> str:
    found = stored("searches")
    columns = {
        f"To {share:.0%} of the gain": f"{{median_s[{index}]:.2f}} s ({{got_there[{index}]}})"
        for index, share in enumerate(found["shares"])
    }
    return listing("Search", found, columns, _SEARCHES)


def tables() -> dict[str, str]:
    aims = ([*cells, "Yes" if met else "**No**"] for *cells, met in (*_accuracy(), *_speed()))
    return {
        "aims": markdown(["What", "Measured", "Aim", "Met"], aims),
        "rollouts": _rollouts(),
        "wide_gnn": _wide_gnn(),
        "searches": _searches(),
    }
