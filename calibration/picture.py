"""One picture of a calibration: the rig from above, and each camera's held-out misses."""

import cv2
import numpy as np
from jaxtyping import UInt8

from calibration.solve import Solution, rms_m

Image = UInt8[np.ndarray, "height width 3"]

_PANEL = 300
_INK, _GREY, _BLUE, _RED = (30, 30, 30), (190, 190, 190), (190, 110, 40), (50, 50, 210)
_RINGS = 3


def png(solution: Solution) -> bytes:
    panels = [_misses(name, missed_m) for name, missed_m in solution.misses_m.items()]
    panels += [_blank(_PANEL)] * (len(panels) % 2)
    columns = [np.vstack(panels[index : index + 2]) for index in range(0, len(panels), 2)]
    return cv2.imencode(".png", np.hstack([_from_above(solution), *columns]))[1].tobytes()


def _from_above(solution: Solution) -> Image:
    image, calibration = _blank(2 * _PANEL), solution.calibration
    places_m = {name: camera.pose[:2, 3] for name, camera in calibration.cameras.items()}
    if calibration.mount:
        places_m["arm"] = np.array(calibration.mount.position_m[:2])
    reach_m = 1.3 * max(np.abs(list(places_m.values())).max(), np.abs(solution.boards_m[..., :2]).max())

    def pixels(points_m: np.ndarray) -> np.ndarray:
        return (_PANEL * (1 + points_m[..., :2] * [1, -1] / reach_m)).astype(np.int32)

    cv2.polylines(image, [cv2.convexHull(pixels(m)) for m in solution.boards_m], True, _GREY, 1, cv2.LINE_AA)
    for name, end_m in zip("xy", 0.1 * np.eye(2), strict=True):
        cv2.arrowedLine(image, (_PANEL, _PANEL), pixels(end_m).tolist(), _INK, 1, cv2.LINE_AA)
        _write(image, name, pixels(1.15 * end_m))
    for name, place_m in places_m.items():
        cv2.circle(image, pixels(place_m).tolist(), 7, _RED if name == "arm" else _BLUE, -1, cv2.LINE_AA)
        _write(image, name, pixels(place_m) - (30, 14))
    _write(image, "From above, with the board's poses. The arrows are 100 mm long.", (10, 20))
    return image


def _misses(name: str, missed_m: np.ndarray) -> Image:
    image, centre, per_ring = _blank(_PANEL), _PANEL // 2, _PANEL // 8
    ring_mm = int(np.percentile(1000 * np.linalg.norm(missed_m, axis=1), 95) / _RINGS) + 1
    for ring in range(1, _RINGS + 1):
        cv2.circle(image, (centre, centre), ring * per_ring, _GREY, 1, cv2.LINE_AA)
    for point in np.clip(centre + 1000 * per_ring / ring_mm * missed_m, 2, _PANEL - 3).astype(int):
        cv2.circle(image, point.tolist(), 2, _BLUE, -1, cv2.LINE_AA)
    _write(image, f"{name}: {1000 * rms_m(missed_m):.2f} mm held out", (10, 20))
    _write(image, f"rings {ring_mm} mm apart", (10, _PANEL - 10))
    return image


def _blank(side: int) -> Image:
    return np.full((side, side, 3), 255, np.uint8)


def _write(image: Image, text: str, at: np.ndarray | tuple[int, int]) -> None:
    cv2.putText(image, text, (int(at[0]), int(at[1])), cv2.FONT_HERSHEY_SIMPLEX, 0.5, _INK, 1, cv2.LINE_AA)
