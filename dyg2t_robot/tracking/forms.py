"""Finds the rest shape of a cloth or a toy in one cloud."""

import cv2
import numpy as np
from scipy.spatial import KDTree

from dyg2t_robot.geometry.height_noise import estimate_sheet_noise
from dyg2t_robot.geometry.ramps import find_ramps
from dyg2t_robot.perception.clouds import clusters, measure_relative_density, without_haze
from dyg2t_robot.settings import TrackSettings
from dyg2t_robot.tracking.body import Body, Form
from dyg2t_robot.tracking.elastic import Elastic
from dyg2t_robot.tracking.pulls import Pull
from hardware.arrays import on_host
from hardware.settings import Points
from hardware.transforms import unit
from hardware.triangles import Faces, Flat, fill_outline, rim_edges

_GAP_M = 0.015
_HAZE_RADIUS_M, _MIN_SHEET_DENSITY, _MIN_SOLID_DENSITY = 0.01, 0.25, 0.1
_RAMP_HEIGHT_RATIO, _MAX_RAMP_DENSITY = 0.5, 0.7
_CELL_M = 0.001
_MIN_AREA_M2 = 0.003
_FLAT_WITHIN_M, _MAX_SHEET_M = 0.004, 0.012
_MIN_SOLID_M, _MAX_HEAP_M = 0.02, 0.03
_MAX_NODES = 350


def find_body(cloud_m: Points, settings: TrackSettings, has_ramps: bool = True) -> Body | None:
    """The largest thing in the cloud that is a sheet lying flat, or a solid, as `settings.body` says."""
    for part_m in clusters(on_host(cloud_m), _GAP_M):
        spacing_m = settings.node_spacing_m
        form = (
            fit_sheet(part_m, spacing_m)
            if settings.body == "sheet"
            else fit_solid(part_m, spacing_m, has_ramps)
        )
        if form is not None:
            return Body(form, form.rest_m)
    return None


def fit_sheet(cloud_m: Points, spacing_m: float) -> Form | None:
    """None unless the cloud is flat and on the table, to within its own noise."""
    cloud_m = without_haze(cloud_m, _HAZE_RADIUS_M, _MIN_SHEET_DENSITY)
    low_m, middle_m, high_m = np.percentile(cloud_m[:, 2], [3, 50, 97])
    # Those percentiles of the noise lie about two standard deviations from its median.
    limit_m = _FLAT_WITHIN_M + 2 * estimate_sheet_noise(cloud_m)
    if max(high_m - middle_m, middle_m - low_m) >= limit_m or middle_m >= _MAX_SHEET_M:
        return None
    return _sheet(*outline, middle_m) if (outline := _footprint(cloud_m, spacing_m)) else None


def fit_solid(cloud_m: Points, spacing_m: float, has_ramps: bool = True) -> Form | None:
    """A closed mesh that stands on the table. None if the cloud is too low or too small."""
    density = measure_relative_density(cloud_m, _HAZE_RADIUS_M)
    # A low limb is sampled densely, and a surface seen at a grazing angle is high. A ramp is neither.
    is_ramp = find_ramps(cloud_m, _RAMP_HEIGHT_RATIO) & (density < _MAX_RAMP_DENSITY) & has_ramps
    cloud_m = cloud_m[~is_ramp & (density >= _MIN_SOLID_DENSITY)]
    if np.percentile(cloud_m[:, 2], 97) <= _MIN_SOLID_M:
        return None
    return _solid(*outline, cloud_m) if (outline := _footprint(cloud_m, spacing_m)) else None


def find_heap(cloud_m: Points) -> Points | None:
    """The largest thing in the cloud that could be folded cloth. Its rest shape does not show."""
    parts_m = (without_haze(part_m, _HAZE_RADIUS_M) for part_m in clusters(cloud_m, _GAP_M))
    return next((m for m in parts_m if np.median(m[:, 2]) < _MAX_HEAP_M and _footprint(m, _GAP_M)), None)


def _footprint(cloud_m: Points, spacing_m: float) -> tuple[Flat, Faces] | None:
    if len(cloud_m) < 30:
        return None
    gap_m = np.percentile(KDTree(cloud_m[:, :2]).query(cloud_m[:, :2], 5)[0][:, -1], 95)
    reach = int(max(1.5 * gap_m, 0.008) / _CELL_M)
    origin_m = cloud_m[:, :2].min(0) - 2 * reach * _CELL_M
    cells = np.round((cloud_m[:, :2] - origin_m) / _CELL_M).astype(int)
    covered = np.zeros(cells.max(0) + 2 * reach, np.uint8)
    covered[tuple(cells.T)] = 1
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * reach + 1, 2 * reach + 1))
    covered = cv2.medianBlur(cv2.morphologyEx(covered, cv2.MORPH_CLOSE, disc), 7)
    if (area_m2 := int(covered.sum()) * _CELL_M**2) < _MIN_AREA_M2:
        return None
    flat_m, faces = fill_outline(covered > 0, _CELL_M, max(spacing_m, (area_m2 / _MAX_NODES / 0.8) ** 0.5))
    return flat_m + origin_m, faces


def _sheet(flat_m: Flat, faces: Faces, top_m: float) -> Form:
    half_m = max(top_m / 2, 0.0005)
    return Form(np.column_stack([flat_m, np.full(len(flat_m), half_m)]), faces, half_m)


def _solid(flat_m: Flat, faces: Faces, cloud_m: Points) -> Form:
    """A top, a wall and a flat underside, drawn onto the cloud. No camera sees the underside."""
    count, (p, q) = len(flat_m), rim_edges(faces).T
    top_m = np.percentile(cloud_m[KDTree(cloud_m[:, :2]).query(flat_m, 25)[1], 2], 90, axis=1)
    rim = np.unique(p)
    ring = np.zeros(count, int)
    ring[rim] = 2 * count + np.arange(len(rim))
    layers = ((flat_m, 0 * top_m), (flat_m, top_m), (flat_m[rim], top_m[rim] / 2))
    rest_m = np.vstack([np.column_stack(layer) for layer in layers])
    walls = [
        np.column_stack(corners)
        for (a, b), (c, d) in (((p, q), (ring[p], ring[q])), ((ring[p], ring[q]), (p + count, q + count)))
        for corners in ((a, b, d), (a, d, c))
    ]
    form = Form(rest_m, np.vstack([faces[:, ::-1], faces + count, *walls]), 0.0)
    elastic, sites, nodes_m = Elastic(form, rest_m), form.fine[0], rest_m
    stay = Pull.on(elastic.nodes, rest_m, 0.3, np.where(np.arange(len(rest_m)) < count, 100, 0.3))
    for _ in range(4):
        shown = sites.take(KDTree(sites.at(nodes_m)).query(cloud_m)[1])
        normals = unit(shown.at(Body(form, nodes_m).normals()))
        nodes_m = elastic.settle(nodes_m, [stay, Pull.on(shown, cloud_m, 0, 1, normals, 0.004)], 0.05, 1)
        nodes_m[:count, 2] = 0  # The lowest points of a wall would lift the underside.
    return Form(nodes_m, form.faces, 0.0)
