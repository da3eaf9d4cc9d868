"""Draws a timeline and its moments into viser's scene, in layers that can be hidden."""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
import viser
from jaxtyping import Float, UInt8
from scipy.spatial.transform import Rotation

from dyg2t_robot.reports.drawing import OBSERVED, Colour
from dyg2t_robot.viewer.graph import Links
from dyg2t_robot.viewer.moments import Choice, Moment, Sight, Splats, Timeline, spread
from hardware.settings import Points
from hardware.sim.meshes import arm_mesh
from hardware.sweep import Move, Moves

Colours = Colour | UInt8[np.ndarray, "*n 3"]

INK, GREY, GOAL, TRIED, DRAFT = (30, 30, 30), (150, 150, 150), (0, 158, 115), (190, 0, 190), (130, 90, 40)
_TABLE_CLOUD = "cloud at table level"  # Its noise would bury what lies on it, so it begins hidden.
_LAYERS = (
    *("cameras", "arm", "cloud", _TABLE_CLOUD, "Gaussians", "tracks"),
    *("key points", "goal", "candidates", "move", "predicted"),
)
_RAISED_M = 0.008  # above the noise of a D435 on a bare table
_UNDER_M = 0.003  # The chosen move lies among the candidates, which would hide it.
TABLE_Z_M = -0.004  # Just under the noise of a cloud's table, and under a cloth.
_SPLAT_UNIT_M = 0.01  # viser keeps covariances as float16, in which square millimetres would vanish.
_CANDIDATES, _GOAL_POINTS = 100, 1500  # Few enough to see through.


def cost_range_m(costs_m: Float[np.ndarray, " moves"]) -> Float[np.ndarray, " 2"]:
    """The ends of the colour scale. A few terrible moves would make all the others look alike."""
    return np.percentile(costs_m, [0, 90])


def cost_colours(shares: Float[np.ndarray, " n"]) -> UInt8[np.ndarray, "n 3"]:
    """From yellow for 0, the cheapest, to violet for 1."""
    levels = np.round(255 * (1 - shares)).astype(np.uint8)
    return cv2.applyColorMap(levels[:, None], cv2.COLORMAP_VIRIDIS)[:, 0, ::-1]


class Stage:
    def __init__(self, scene: viser.SceneApi) -> None:
        self._scene, self._nodes = scene, dict[str, Any]()
        self.layers = {
            name: scene.add_frame(f"/{name}", show_axes=False, visible=name != _TABLE_CLOUD)
            for name in _LAYERS
        }
        scene.configure_default_lights(cast_shadow=False)

    def set(self, timeline: Timeline) -> None:
        """What stays the same in all of its moments."""
        for name in list(self._nodes):
            self._nodes.pop(name).remove()
        self._timeline, rig = timeline, timeline.settings.rig
        (x0, y0, _), (x1, y1, _) = rig.workspace.corners
        rim_m = np.array([[x0, y0, 0], [x1, y0, 0], [x1, y1, 0], [x0, y1, 0], [x0, y0, 0]])
        self._lines("/workspace", _segments(rim_m), GREY, 2)
        for name, camera in (timeline.calibration.cameras if timeline.calibration else {}).items():
            self._nodes[f"camera {name}"] = self._scene.add_camera_frustum(
                f"/cameras/{len(self._nodes)}",
                2 * np.arctan(camera.height / 2 / camera.fy),
                camera.width / camera.height,
                scale=0.04,
                thickness=0.002,
                color=GREY,
                format="jpeg",
                wxyz=Rotation.from_matrix(camera.pose[:3, :3]).as_quat(scalar_first=True),
                position=camera.pose[:3, 3],
            )
        for index, (low_m, high_m) in enumerate([*timeline.obstacles_m, *(b.corners for b in rig.keep_out)]):
            box = {"dimensions": high_m - low_m, "position": (low_m + high_m) / 2, "opacity": 0.4}
            self._put(f"/obstacle {index}", self._scene.add_box, box, color=GREY)
        goal_m = timeline.goal_m
        self.dots(
            "/goal/points", None if goal_m is None else goal_m[spread(len(goal_m), _GOAL_POINTS)], GOAL, 0.001
        )

    def show(self, moment: Moment) -> None:
        self.dots("/tracks/points", moment.tracked.points_m if moment.tracked else None, OBSERVED, 0.002)
        trails_m = moment.trails_m
        self._lines(
            "/tracks/trails", None if trails_m is None else _segments(trails_m.swapaxes(0, 1)), OBSERVED, 1
        )
        self.dots("/arm/tips", moment.tools_m, INK, 0.012)
        self.arm(moment.skeleton_m)
        self._sight(moment.sight)
        self._splats(moment.splats)
        self.move("/move/path", moment.choice.move if moment.choice else None, INK)
        self._candidates(moment.choice)

    def graph(self, keys_m: Points | None, links: Links | None) -> None:
        self.dots("/key points/points", keys_m, INK, 0.005)
        self._lines("/key points/links", None if keys_m is None else keys_m[links], INK, 1.5)

    def arm(self, skeleton_m: Float[np.ndarray, "8 3"] | None) -> None:
        tool = self._timeline.settings.rig.tool
        opening = 0.5 if tool.kind == "gripper" else None
        mesh = None if skeleton_m is None else arm_mesh(skeleton_m, tool.radius_m, opening)
        props = mesh and {
            "vertices": mesh.vertices_m.astype(np.float32),
            "faces": mesh.faces.astype(np.uint32),
        }
        self._put("/arm/links", self._scene.add_mesh_simple, props, color=(190, 195, 205), opacity=0.45)

    def move(self, name: str, move: Move | None, colour: Colour) -> None:
        """A path with an arrow's head."""
        if move is None:
            return self._lines(name, None, colour, 4)
        back_m = 0.012 * np.exp(1j * (np.angle((move[-2] - move[-1])[:2] @ [1, 1j]) + np.array([-0.5, 0.5])))
        barbs_m = move[-1] + np.column_stack([back_m.real, back_m.imag, [0, 0]])
        self._lines(
            name, np.vstack([_segments(move), _segments(np.insert(barbs_m, 1, move[-1], 0))]), colour, 4
        )

    def dots(self, name: str, points_m: Points | None, colours: Colours, size_m: float) -> None:
        style = {
            "point_size": size_m,
            "point_shape": "circle",
            "point_shading": "flat",
            "precision": "float32",
        }
        self._put(name, self._scene.add_point_cloud, _coloured(points_m, colours), **style)

    def _lines(self, name: str, ends_m: np.ndarray | None, colours: Colours, pixels: float) -> None:
        style = {"thickness": pixels, "thickness_units": "screen"}
        self._put(name, self._scene.add_line_segments, _coloured(ends_m, colours), **style)

    def _sight(self, sight: Sight | None) -> None:
        cloud_m, rgb = (sight.cloud_m, sight.cloud_rgb) if sight else np.zeros((2, 0, 3))
        raised = cloud_m[:, 2] > _RAISED_M
        for layer, rows in (("cloud", raised), (_TABLE_CLOUD, ~raised)):
            self.dots(f"/{layer}/points", cloud_m[rows], rgb[rows], 0.002)
        for name, picture in sight.pictures.items() if sight else ():
            self._nodes[f"camera {name}"].image = picture

    def _splats(self, splats: Splats | None) -> None:
        if splats is None:
            return self._put("/Gaussians/splats", self._scene.add_gaussian_splats, None)
        arrays = {
            "centers": splats.means_m / _SPLAT_UNIT_M,
            "covariances": splats.covariances_m2() / _SPLAT_UNIT_M**2,
            "rgbs": splats.colours,
            "opacities": splats.opacities[:, None],
        }
        self._put("/Gaussians/splats", self._scene.add_gaussian_splats, arrays, scale=_SPLAT_UNIT_M)

    def _candidates(self, choice: Choice | None) -> None:
        if choice is None or choice.candidates is None or choice.costs_m is None or not len(choice.costs_m):
            return self._lines("/candidates/paths", None, GREY, 1.5)
        shown = choice.costs_m.argsort()[spread(len(choice.costs_m), _CANDIDATES)]
        moves: Moves = choice.candidates[shown] - [0, 0, _UNDER_M]
        shares = np.interp(choice.costs_m[shown], cost_range_m(choice.costs_m), (0, 1))
        linear = 255 * (cost_colours(shares) / 255) ** 2.2  # as viser reads the colours of vertices
        colours = linear.repeat(2 * (moves.shape[1] - 1), 0).reshape(-1, 2, 3)
        self._lines("/candidates/paths", _segments(moves), colours, 1.5)

    def _put(self, name: str, add: Callable[..., Any], props: dict[str, Any] | None, **style: Any) -> None:
        """Nodes are changed rather than replaced, which would flicker. With no `props` a node is hidden."""
        if name in self._nodes:
            for key, value in ((props or {}) | {"visible": bool(props)}).items():
                setattr(self._nodes[name], key, value)
        elif props:
            self._nodes[name] = add(name, **props, **style)


def _coloured(points_m: np.ndarray | None, colours: Colours) -> dict[str, np.ndarray] | None:
    if points_m is None or not points_m.size:
        return None
    return {"points": points_m.astype(np.float32), "colors": np.array(colours, np.uint8)}


def _segments(paths_m: Float[np.ndarray, "*paths corners 3"]) -> Float[np.ndarray, "segments 2 3"]:
    return np.stack([paths_m[..., :-1, :], paths_m[..., 1:, :]], -2).reshape(-1, 2, 3)
