"""Lays a file's points on the table, or refuses them and names the flags that would mend them."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from dyg2t_robot.errors import BadInput
from dyg2t_robot.goals.frames import ANY_CAMERA, UPRIGHT, Poses, find_world_pose, list_frames
from dyg2t_robot.goals.resting import find_height_fault
from dyg2t_robot.goals.scans import MAX_SCENE_SPAN_M, Scan, crop_table, is_scene, measure_span
from dyg2t_robot.goals.tidying import VOXEL_M, Misplaced, tidy
from hardware.settings import Box, Points
from hardware.transforms import apply

_UNITS = {
    "m": (1.0, "metres"),
    "mm": (0.001, "millimetres"),
    "cm": (0.01, "centimetres"),
    "in": (0.0254, "inches"),
}
_USUAL_EXTENT_M = 0.06  # A guess at the unit must make the shape at least this large.
_CAMERA_RANGE_M = 0.2
_MAX_SCENE_SIZED_GAP_M = 0.01


@dataclass(frozen=True)
class Mends:
    """The flags --ROLE-units, --ROLE-frame and --ROLE-centre, and the cameras that a frame may name."""

    units: str = "m"
    frame: str = "world"
    centre: bool = False
    role: str = "target"
    cameras: Poses = field(default_factory=dict)

    def __post_init__(self) -> None:
        for flag, value, choices in (
            ("units", self.units, _UNITS),
            ("frame", self.frame, list_frames(self.cameras)),
        ):
            if value not in choices:
                raise BadInput(f"--{self.role}-{flag} must be one of {', '.join(choices)}, not {value}")

    @property
    def flags(self) -> str:
        given = {
            f"units {self.units}": self.units != "m",
            f"frame {self.frame}": self.frame != "world",
            "centre": self.centre,
        }
        return " ".join(f"--{self.role}-{flag}" for flag, is_given in given.items() if is_given)


class _Suggestion(NamedTuple):
    """Flags that place a file's shape inside the region, and the shape's size with them."""

    mends: Mends
    span_m: float


@dataclass(frozen=True)
class Region:
    """Where a shape must lie."""

    box: Box
    name: str = "workspace"

    def lay(self, points: Points, name: str, mends: Mends) -> Points:
        """In the world's frame, at an even density and without stray points or a scanned table."""
        try:
            return self._place(self._prepare(points, mends.units), mends)
        except Misplaced as fault:
            raise BadInput(f"{name} {self._diagnose(points, mends, str(fault))}") from None

    def require_inside(self, points_m: Points) -> None:
        low, high = self.box.corners
        beyond_m = np.maximum(low - points_m.min(0), points_m.max(0) - high)
        beyond_m[2] = points_m[:, 2].max() - high[2]
        if beyond_m.max() > VOXEL_M:
            axis = int(beyond_m.argmax())
            raise Misplaced(
                f"reaches {1000 * beyond_m[axis]:.0f} mm outside the {self.name}, "
                f"whose {'xyz'[axis]} runs from {1000 * low[axis]:.0f} to {1000 * high[axis]:.0f} mm"
            )

    def _prepare(self, points: Points, units: str) -> Scan:
        unit_m = _UNITS[units][0]
        if scan := crop_table(points, unit_m, self.box):
            return scan._replace(object_m=tidy(scan.object_m, 1.0, remove_outliers=False))
        return Scan(tidy(points, unit_m))

    def _place(self, scan: Scan, mends: Mends) -> Points:
        reference_m = scan.object_m if scan.table_m is None else scan.table_m
        pose = find_world_pose(mends.frame, mends.cameras, reference_m)
        points_m = apply(pose, scan.object_m)
        table_m = None if scan.table_m is None else apply(pose, scan.table_m)
        if mends.centre or mends.frame == ANY_CAMERA:
            shift_m = self.box.corners.mean(0) - (points_m.min(0) + points_m.max(0)) / 2
            if table_m is not None:
                shift_m[2] = -np.median(table_m[:, 2])
                table_m = table_m + shift_m
            else:
                # Cameras miss the underside, so a shape that is on the table already keeps its height.
                shift_m[2] = -np.percentile(points_m[:, 2], 2) if find_height_fault(points_m) else 0
            points_m = points_m + shift_m
        if fault := find_height_fault(points_m, table_m):
            raise Misplaced(fault)
        self.require_inside(points_m)
        return points_m

    def _diagnose(self, points: Points, given: Mends, fault: str) -> str:
        """Explain a rejection. A scene gets no other unit, which would only shrink it to an object's size."""
        is_given_scene = is_scene(points, _UNITS[given.units][0])
        suggestions = self._find_suggestions(points, given, [given.units] if is_given_scene else list(_UNITS))
        if suggestions:
            return fault + _format_advice(suggestions)
        for units in (given.units, "m", "mm"):
            if is_scene(points, unit_m := _UNITS[units][0]):
                return (
                    f"holds a whole scene: it spans {unit_m * measure_span(points):.1f} m "
                    f"if it is in {_UNITS[units][1]}. Crop it to the object, or to the object and its table"
                )
        return fault

    def _find_suggestions(self, points: Points, given: Mends, unit_names: list[str]) -> list[_Suggestion]:
        """For each unit that could be right, return the likeliest flags that work."""
        suggestions = []
        could_be_scene = 1 < measure_span(points) < MAX_SCENE_SPAN_M
        for units in unit_names:
            with suppress(Misplaced):
                scan = self._prepare(points, units)
                if np.ptp(scan.object_m, axis=0).max() <= _USUAL_EXTENT_M:
                    continue
                # Any scene in metres fits when read in inches and moved, so that alone is no evidence.
                must_rest = could_be_scene and units not in ("m", given.units)
                tiers = _generate_candidates(scan, replace(given, units=units))
                suggestions += next(
                    filter(None, (self._try_all(scan, tier, must_rest) for tier in tiers)), []
                )
        return suggestions

    def _try_all(self, scan: Scan, candidates: list[Mends], must_rest: bool) -> list[_Suggestion]:
        """Return the candidates that work, the flattest first. `must_rest` needs z = 0 without centering."""
        results = []
        for mends in candidates:
            with suppress(Misplaced):
                points_m = self._place(scan, mends)
                is_resting = abs(points_m[:, 2].min()) < _MAX_SCENE_SIZED_GAP_M
                if not must_rest or (is_resting and not mends.centre and mends.frame != ANY_CAMERA):
                    span_m = float(np.ptp(points_m, axis=0).max())
                    results.append((np.abs(points_m[:, 2]).mean(), _Suggestion(mends, span_m)))
        return [suggestion for _, suggestion in sorted(results, key=lambda result: result[0])]


def _generate_candidates(scan: Scan, given: Mends) -> Iterator[list[Mends]]:
    """Yield tiers of flags, from those that keep the shape's position to those that discard it."""

    def create_tier(*names: str, centre: bool = False) -> list[Mends]:
        return [replace(given, frame=name, centre=centre) for name in names]

    # Its height is a shape's smallest extent, so y is up only if z is not.
    _, extent_y_m, extent_z_m = np.ptp(scan.object_m if scan.table_m is None else scan.table_m, axis=0)
    upright = [name for name in UPRIGHT if name != "y-up" or extent_y_m < extent_z_m]
    yield from map(create_tier, upright)
    yield create_tier(*(name for name in list_frames(given.cameras) if name not in (*UPRIGHT, ANY_CAMERA)))
    for name in upright:
        if not find_height_fault(apply(UPRIGHT[name], scan.object_m)):
            yield create_tier(name, centre=True)
    if np.abs(scan.object_m[:, 2]).min() > _CAMERA_RANGE_M:
        yield create_tier(ANY_CAMERA)
    yield create_tier("y-up" if "y-up" in upright else "world", centre=True)


def _format_advice(suggestions: list[_Suggestion]) -> str:
    best, *others = (suggestion.mends for suggestion in suggestions)
    if any(other.units != best.units for other in others):
        options = (
            f"{mends.flags or 'no flags'} if it spans {1000 * span_m:.0f} mm" for mends, span_m in suggestions
        )
        return f". Its unit is ambiguous: plan with {'; or '.join(options)}"
    frame = {"world": "", "z-down": "z-down", "y-up": "y-up"}.get(best.frame, "in a camera's frame")
    units = "" if best.units == "m" else f"in {_UNITS[best.units][1]}"
    seems = " and ".join(filter(None, [units, frame, "about another origin" * best.centre]))
    if not seems:
        return f". It needs none of the --{best.role}-… flags"
    also = f" (or, if that is how it was saved: {'; '.join(other.flags for other in others)})" * bool(others)
    return f". It seems to be {seems}: plan with {best.flags}{also}"
