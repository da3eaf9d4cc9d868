"""Follows a cloth or a toy: by print and depth where it shows, and by its stiffness where it is hidden."""

from typing import NamedTuple

import numpy as np

from dyg2t_robot.episodes.recording import Snapshot
from dyg2t_robot.perception.clouds import Neighbours
from dyg2t_robot.perception.foreground import Foreground
from dyg2t_robot.settings import MeshSettings
from dyg2t_robot.threads import each
from dyg2t_robot.tracking.alignment import alignments
from dyg2t_robot.tracking.body import Body, Form
from dyg2t_robot.tracking.elastic import Elastic
from dyg2t_robot.tracking.fingers import Fingers
from dyg2t_robot.tracking.flaps import fallen_open
from dyg2t_robot.tracking.layers import stacked
from dyg2t_robot.tracking.mesh.confidence import MeshEvidence, assess_mesh
from dyg2t_robot.tracking.prints import Matches, Print, Sight, Window, find_print, some
from dyg2t_robot.tracking.pulls import Pull
from hardware.arrays import Array, beside, cast, indices, lengths, library, on_host
from hardware.settings import Points
from hardware.transforms import Vector, apply, unit
from hardware.triangles import vertex_normals

Memory = dict[str, np.ndarray]

# A point is on the surface within the sampling error plus the noise, or at least within _ON_SURFACE_M.
_ON_SURFACE_M, _SAMPLING_ERROR_M, _NOISE_SIGMAS = 0.008, 0.005, 2.5
_SLACK_M = 0.004  # Points this near to each other may be the same place.
_QUERIES = 900
_SETTLED_M = 0.004
_SURE, _DOUBTFUL = 0.85, 0.95
_LEFT_BEHIND = 0.01
_MOSTLY_HIDDEN = 0.1


class MeshFit(NamedTuple):
    nodes_m: Points  # on the host
    sights: list[Sight]
    evidence: MeshEvidence

    @property
    def agreement(self) -> float:
        return self.evidence.depth_agreement


class BodyTracker:
    """The rounds of matching and solving run where the clouds are. The host decides which to try and keep."""

    def __init__(
        self,
        body: Body,
        settings: MeshSettings,
        model: Array,
        learnt: np.ndarray | None = None,
    ) -> None:
        """Clouds and frames will be arrays of `model`'s kind."""
        self.body, self._form, self._settings = body, body.form, settings
        self._elastic, (self._fine, faces) = Elastic(body.form, model), body.form.fine
        self._sites, self._faces = self._fine.beside(model), beside(model, body.form.faces)
        learnt = np.zeros((2, len(self._fine.corners), 4)) if learnt is None else learnt.astype(float)
        self._print = Print(beside(model, faces), beside(model, learnt))
        self._tolerance_m = _ON_SURFACE_M
        self._rng, self._fingers = np.random.default_rng(0), Fingers()
        self._velocity_m, self._ungrasped_m = np.zeros_like(body.nodes_m), body.nodes_m

    @property
    def held(self) -> bool:
        return self._fingers.held

    def memory(self) -> Memory:
        form = {"rest_m": self._form.rest_m, "faces": self._form.faces}
        form["half_thickness_m"] = np.array(self._form.half_thickness_m)
        return form | {"nodes_m": self.body.nodes_m, "print": on_host(self._print.learnt).copy()}

    @classmethod
    def recall(cls, memory: Memory, settings: MeshSettings, model: Array) -> "BodyTracker":
        form = Form(memory["rest_m"], memory["faces"], float(memory["half_thickness_m"]))
        return cls(Body(form, memory["nodes_m"]), settings, model, memory["print"])

    def update(self, snapshot: Snapshot, seen: Foreground) -> MeshEvidence:
        """Fit the mesh to `snapshot`, and return the fit's evidence. A hidden object does not move."""
        before_m = self.body.nodes_m
        self._tolerance_m = max(_ON_SURFACE_M, _SAMPLING_ERROR_M + _NOISE_SIGMAS * seen.noise_m)
        if not self.held:
            self._ungrasped_m = before_m
        pin_m = self._fingers.expect(snapshot.arm, self._fine.at(before_m))
        if len(seen.cloud_m) < _MOSTLY_HIDDEN * self._form.area_m2 / 2 / _ON_SURFACE_M**2:
            self._velocity_m[:] = 0
            nodes_m = beside(seen.cloud_m, before_m)
            sights = self._sights(_crop_windows(snapshot, seen, before_m), nodes_m)
            return self._assess_nodes(nodes_m, sights, [], 0.0, seen)
        carried = snapshot.moving or pin_m is not None
        found = self._follow(before_m + self._velocity_m * carried, before_m, pin_m, snapshot, seen)
        if pin_m is not None:
            missed = self._lies_as_before(found, seen.cloud_m)
            if not self._fingers.confirm(
                pin_m, self._fine.at(self._ungrasped_m if missed else found.nodes_m), seen.cloud_m
            ):
                before_m = self._ungrasped_m if missed else before_m
                found, carried = self._follow(before_m, before_m, None, snapshot, seen), False
        if (
            found.agreement < _DOUBTFUL
            and (start_m := fallen_open(Body(self._form, found.nodes_m), seen.cloud_m)) is not None
        ):
            again = self._follow(start_m, start_m, pin_m if self.held else None, snapshot, seen)
            if again.agreement > found.agreement + 0.01:
                found, before_m = again, again.nodes_m
        if found.evidence.consistency < _SURE and not carried:
            # After a large motion, the texture matches need more rounds to converge.
            continued = self._follow(found.nodes_m, before_m, None, snapshot, seen)
            candidates = [found, continued, *self._afresh(snapshot, seen)]
            found = max(candidates, key=lambda fit: fit.evidence.consistency)
        if found.agreement < _MOSTLY_HIDDEN:  # The cloud is of whatever hides it.
            self._velocity_m[:] = 0
            return found.evidence
        self._velocity_m = self._settings.velocity_kept * (found.nodes_m - before_m) * snapshot.moving
        self.body = Body(self._form, found.nodes_m)
        if found.agreement > _SURE:
            for sight in found.sights:
                self._print.learn(sight, self._tolerance_m)
        return found.evidence

    def _lies_as_before(self, found: MeshFit, cloud_m: Points) -> bool:
        """Whether the frame shows the object as it was before the grasp, better than in the fingers."""
        if found.agreement > 1 - _LEFT_BEHIND:
            return False
        nodes_m = beside(cloud_m, self._ungrasped_m)
        sights = self._sights([sight.window for sight in found.sights], nodes_m)
        agreement = self._agreement(nodes_m, sights, Neighbours(cloud_m))
        return agreement > max(found.agreement + _LEFT_BEHIND, 1 - 2 * _LEFT_BEHIND)

    def _afresh(self, snapshot: Snapshot, seen: Foreground) -> list[MeshFit]:
        """The rest shape, laid on the cloud the way round that its print agrees with, if it fits at all."""
        fits = alignments(self._fine.at(self._form.rest_m), on_host(seen.cloud_m))
        starts_m = [
            apply(moved, self._form.rest_m) for error_m, moved in fits if error_m < 2 * self._tolerance_m
        ]
        results = [self._follow(start_m, start_m, None, snapshot, seen) for start_m in starts_m]

        def likeness(result: MeshFit) -> float:
            return sum(float(found.trust.sum()) for found in find_print(result.sights, 0, self._rng))

        return sorted(results, key=likeness)[-1:]

    def _follow(
        self, start_m: Points, before_m: Points, pin_m: Vector | None, snapshot: Snapshot, seen: Foreground
    ) -> MeshFit:
        settings, elastic = self._settings, self._elastic
        windows, cloud = _crop_windows(snapshot, seen, start_m), Neighbours(seen.cloud_m)
        bending = elastic.bending(beside(seen.cloud_m, before_m), settings.bend_weight)
        nodes_m = beside(seen.cloud_m, start_m)
        if pin_m is not None:
            pulls = [bending, self._resting(nodes_m), self._pinned(pin_m, 100 * settings.pin_weight)]
            nodes_m = self._settle(nodes_m, before_m, pulls)
        priors = [bending, self._resting(nodes_m)]
        priors += [] if pin_m is None else [self._pinned(pin_m, settings.pin_weight)]
        sights = self._sights(windows, nodes_m)
        for done in range(settings.rounds):
            scale_m = settings.match_scale_m * (3 if done == 0 else 1)
            matches = find_print(sights, 1 if done else 2, self._rng)
            pulls = [*priors, *self._by_print(matches, scale_m)]
            pulls += [*self._by_depth(sights, nodes_m, cloud, scale_m), self._table(nodes_m)]
            moved_m = self._settle(nodes_m, before_m, pulls)
            step_m, nodes_m = float(lengths(moved_m - nodes_m).max()), moved_m
            sights = self._sights(windows, nodes_m)
            if step_m < _SETTLED_M:
                break
        agreement = self._agreement(nodes_m, sights, cloud)
        return MeshFit(
            on_host(nodes_m), sights, self._assess_nodes(nodes_m, sights, matches, agreement, seen)
        )

    def _assess_nodes(
        self, nodes_m: Points, sights: list[Sight], matches: list[Matches], agreement: float, seen: Foreground
    ) -> MeshEvidence:
        vertices_m, strains = self._fine.at(on_host(nodes_m)), on_host(self._elastic.compute_strains(nodes_m))
        return assess_mesh(vertices_m, strains, self._form.is_sheet, sights, matches, agreement, seen.noise_m)

    def _agreement(self, nodes_m: Points, sights: list[Sight], cloud: Neighbours) -> float:
        points_m = self._sites.at(nodes_m)
        explained = Neighbours(points_m).query(self._some(cloud.points))[0] < self._tolerance_m
        shown = cloud.query(points_m[self._some(_visible(sights, points_m))])[0] < self._tolerance_m
        return int(explained.sum()) / len(explained) * int(shown.sum()) / max(len(shown), 1)

    def _sights(self, windows: list[Window], nodes_m: Points) -> list[Sight]:
        points_m, normals = (
            self._sites.at(nodes_m),
            unit(self._sites.at(vertex_normals(nodes_m, self._faces))),
        )
        return each(lambda window: self._print.sight(window, points_m, normals), windows, points_m)

    def _by_print(self, matches: list[Matches], scale_m: float) -> list[Pull]:
        pulls = []
        for found in matches:
            weights = self._settings.print_weight * found.trust
            inside_m = found.found_m + self._form.half_thickness_m * found.rays
            pulls.append(
                Pull.on(self._sites.take(found.index), inside_m, weights, weights / 3, found.rays, scale_m)
            )
        return pulls

    def _by_depth(
        self, sights: list[Sight], nodes_m: Points, cloud: Neighbours, scale_m: float
    ) -> list[Pull]:
        """Points draw the nearest visible surface; and surface that should show, the nearest points."""
        if not len(visible := _visible(sights, self._sites.weights)):
            return []
        seen_m = self._some(cloud.points)
        apart_m, nearest = Neighbours(self._sites.take(visible).at(nodes_m)).query(seen_m)
        drawn = self._sites.take(visible[nearest])
        normals = unit(drawn.at(vertex_normals(nodes_m, self._faces)))
        inside_m = seen_m - self._form.half_thickness_m * normals * library(normals).tanh(5 * normals[:, 2:])
        weight = self._settings.depth_weight
        onto = Pull.on(drawn, inside_m, weight * _beyond_slack(apart_m), weight, normals, 2 * scale_m)
        few = self._sites.take(self._some(visible))
        astray_m, partner = cloud.query(few.at(nodes_m))
        return [
            onto,
            Pull.on(few, cloud.points[partner], weight * _beyond_slack(astray_m), scale_m=2 * scale_m),
        ]

    def _resting(self, nodes_m: Points) -> Pull:
        """With no other evidence a node stays, and a sheet's sinks toward the table."""
        target_m, weight = 1 * nodes_m, self._settings.stay_weight
        if self._form.is_sheet:
            target_m[:, 2] = (nodes_m[:, 2] - self._settings.sinking_m).clip(min=self._form.half_thickness_m)
        return Pull.on(self._elastic.nodes, target_m, weight, 5 * weight)

    def _pinned(self, pin_m: Vector, weight: float) -> Pull:
        held = self._sites.take(beside(self._faces, [self._fingers.point]))
        return Pull.on(held, beside(self._faces, pin_m[None]), weight)

    def _table(self, nodes_m: Points) -> Pull:
        on_table = nodes_m[:, 2] <= self._form.half_thickness_m + 1e-4
        return Pull.on(self._elastic.nodes, nodes_m, 0, 0.3 * cast(on_table, "float64"))

    def _settle(self, nodes_m: Points, before_m: Points, pulls: list[Pull]) -> Points:
        form, nodes_m = self._form, self._elastic.settle(nodes_m, pulls, self._settings.stretch_weight, 3)
        nodes_m[:, 2] = nodes_m[:, 2].clip(min=form.half_thickness_m)
        if not form.is_sheet:
            return nodes_m
        # Each layer moves in turn, which suits the host.
        return beside(
            nodes_m, stacked(on_host(nodes_m), before_m, form.rest_m, form.faces, 2 * form.half_thickness_m)
        )

    def _some(self, rows: np.ndarray) -> np.ndarray:
        return some(rows, _QUERIES, self._rng)


def _crop_windows(snapshot: Snapshot, foreground: Foreground, nodes_m: Points) -> list[Window]:
    """Return a window for each camera that has the nodes in view, with its leveled pose."""

    def crop_window(name: str) -> Window | None:
        camera, labels = foreground.views[name].camera, foreground.labels[name]
        return Window.around(camera, snapshot.frames[name], labels, nodes_m)

    return [window for window in each(crop_window, foreground.views, foreground.cloud_m) if window]


def _visible(sights: list[Sight], points_m: Points) -> np.ndarray:
    """Which of the fine mesh's points some camera sees."""
    seen = library(points_m).zeros_like(points_m[:, 0], dtype=bool)
    for sight in sights:
        seen |= sight.visible
    return indices(seen)


def _beyond_slack(apart_m: np.ndarray) -> np.ndarray:
    return (apart_m / _SLACK_M - 1).clip(0, 1)
