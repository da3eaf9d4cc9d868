"""The geometry rating of masks and the selection among boxes, on ray-traced spheres and without networks."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from dyg2t_robot.perception.mask_geometry import MaskedView, ShapeRating, measure_view_overlap, rate_shape
from dyg2t_robot.perception.pretrained_models import Detection, suppress_non_maxima
from dyg2t_robot.perception.text_segmentation import Prompter
from hardware.pinhole import Pinhole
from hardware.protocols import Frame
from hardware.transforms import look_at

REJECTED, PLAUSIBLE, DISTINCTIVE = ShapeRating


def create_camera(*eye_m):
    pose = look_at(np.array(eye_m), np.zeros(3)).tolist()
    return Pinhole(
        width=320, height=240, fx=300, fy=300, cx=160, cy=120, depth_unit_m=1e-4, world_from_camera=pose
    )


FRONT, SIDE, LOW = create_camera(0, -0.4, 0.6), create_camera(0.5, 0.1, 0.5), create_camera(0, -0.7, 0.3)


def create_tube(start_m, end_m, radius_m=0.008, bow_m=0.0):
    """Return spheres as rows of x, y, z and radius. `radius_m` may be a pair, for a taper."""
    fractions = np.linspace(0, 1, 120)
    centers_m = np.linspace(start_m, end_m, 120) + np.outer(np.sin(np.pi * fractions), [0, bow_m, 0])
    return np.column_stack([centers_m, np.linspace(*np.broadcast_to(radius_m, 2), 120)])


ROPE = create_tube([-0.2, 0, 0.008], [0.2, 0, 0.008], bow_m=0.1)
STRAIGHT_ROPE = create_tube([-0.2, 0, 0.008], [0.2, 0, 0.008])
TRIPOD_LEG = create_tube([-0.1, -0.15, 0.1], [0.1, -0.15, 0.3])
BALL = np.array([[0, -0.12, 0.05, 0.05]])


def render_view(spheres, camera=FRONT, has_depth=True, is_flat=False):
    """With `is_flat` the shape is only a print on the table."""
    eye_m, rays = camera.pose[:3, 3], camera.rays()
    table_depth_m = np.where(rays[..., 2] < -0.1, -eye_m[2] / np.minimum(rays[..., 2], -0.1), 0)
    depth_m, squared_norms = np.full(rays.shape[:2], np.inf), (rays**2).sum(-1)
    for *center_m, radius_m in spheres:
        offset_m = (center_m - eye_m).astype(np.float32)
        nearest_m = rays @ offset_m / squared_norms
        discriminant = nearest_m**2 - (offset_m @ offset_m - radius_m**2) / squared_norms
        hit = discriminant > 0
        depth_m[hit] = np.minimum(depth_m[hit], nearest_m[hit] - np.sqrt(discriminant[hit]))
    mask = np.isfinite(depth_m)
    depth = (has_depth * np.where(mask & (not is_flat), depth_m, table_depth_m) / 1e-4).astype(np.uint16)
    return MaskedView(mask, Frame(0.0, np.zeros((*mask.shape, 3), np.uint8), depth), camera)


@pytest.mark.parametrize(
    ("spheres", "options", "expected"),
    [
        pytest.param(ROPE, {}, DISTINCTIVE, id="rope"),
        pytest.param(ROPE, {"has_depth": False}, DISTINCTIVE, id="rope without depth"),
        pytest.param(
            create_tube([-0.25, 0, 0.017], [0.25, 0, 0.017], 0.017, 0.2),
            {"camera": LOW},
            DISTINCTIVE,
            id="oblique",
        ),
        pytest.param(STRAIGHT_ROPE, {}, DISTINCTIVE, id="straight rope"),
        pytest.param(STRAIGHT_ROPE, {"is_flat": True}, PLAUSIBLE, id="seam"),
        pytest.param(STRAIGHT_ROPE, {"has_depth": False}, PLAUSIBLE, id="straight without depth"),
        pytest.param(ROPE + np.array([0.25, 0, 0, 0]), {}, PLAUSIBLE, id="cropped rope"),
        pytest.param(create_tube([0, 0, 0.008], [0.12, 0, 0.008]), {}, PLAUSIBLE, id="pen"),
        pytest.param(create_tube([0, 0, 0.003], [0.07, 0, 0.003], 0.003), {}, REJECTED, id="screw"),
        pytest.param(create_tube([-0.6, 0, 0.008], [0.6, 0, 0.008]), {}, REJECTED, id="rail"),
        pytest.param(
            create_tube([-0.15, 0, 0.01], [0.15, 0, 0.01], (0.001, 0.02)), {}, REJECTED, id="finger"
        ),
        pytest.param(TRIPOD_LEG, {}, REJECTED, id="tripod leg"),
        pytest.param(np.vstack([ROPE, STRAIGHT_ROPE]), {}, REJECTED, id="loop"),
        pytest.param(BALL, {}, REJECTED, id="ball"),
        pytest.param(np.vstack([ROPE, [0.22, -0.08, 0.028, 0.028]]), {}, REJECTED, id="rope and ball"),
        pytest.param([], {}, REJECTED, id="empty"),
    ],
)
def test_rate_shape_chain_candidates_get_the_expected_rating(spheres, options, expected):
    assert rate_shape(render_view(spheres, **options), "chain") == expected


def test_rate_shape_curved_table_edge_is_not_distinctive():
    view = render_view(ROPE, is_flat=True)
    beyond_edge = ~np.maximum.accumulate(view.mask, axis=0)
    depth = view.frame.depth + np.uint16(7000) * beyond_edge
    assert rate_shape(replace(view, frame=replace(view.frame, depth=depth)), "chain") == PLAUSIBLE


@pytest.mark.parametrize(
    ("body", "spheres", "options", "expected"),
    [
        pytest.param("sheet", [[0, 0, 0, 0.12]], {"is_flat": True}, PLAUSIBLE, id="cloth"),
        pytest.param("sheet", [[0, 0, 0, 0.5]], {"is_flat": True}, REJECTED, id="whole table"),
        pytest.param("sheet", [[0, 0, 0.1, 0.1]], {}, REJECTED, id="ball as sheet"),
        pytest.param("sheet", ROPE, {}, REJECTED, id="rope as sheet"),
        pytest.param("solid", BALL, {}, PLAUSIBLE, id="ball"),
        pytest.param("solid", BALL, {"has_depth": False}, PLAUSIBLE, id="ball without depth"),
        pytest.param("solid", BALL, {"is_flat": True}, REJECTED, id="print"),
        pytest.param("solid", [[0, 0.5, -0.5, 0.1]], {}, REJECTED, id="on the floor"),
    ],
)
def test_rate_shape_sheet_and_solid_candidates_get_the_expected_rating(body, spheres, options, expected):
    assert rate_shape(render_view(spheres, **options), body) == expected


def test_view_overlap_object_above_the_table_matches_only_as_a_solid():
    assert measure_view_overlap(render_view(ROPE), render_view(ROPE, SIDE), "chain") > 0.95
    leg_views = render_view(TRIPOD_LEG), render_view(TRIPOD_LEG, SIDE)
    assert measure_view_overlap(*leg_views, "chain") < 0.1
    assert measure_view_overlap(*leg_views, "solid") > 0.9


def test_suppress_non_maxima_duplicate_box_is_dropped():
    boxes_px = np.array([[0, 0, 10, 10], [1, 0, 10, 10], [20, 0, 30, 10], [40, 0, 50, 10]], float)
    detections = suppress_non_maxima(np.array([0.5, 0.6, 0.3, 0.1]), boxes_px, 2)
    assert [detection.score for detection in detections] == [0.6, 0.3]


class FakeNetworks:
    """`objects` holds pairs of spheres and their score for each text. Frames are told apart by `rgb`."""

    def __init__(self, objects, cameras, has_depth):
        self.family, self.segment_count = SimpleNamespace(min_score=0.1), 0
        self.frames, self.masks, self._scores = {}, {}, [scores for _, scores in objects]
        for name, camera in cameras.items():
            scene = np.vstack([spheres for spheres, _ in objects])
            self.frames[name] = render_view(scene, camera, has_depth).frame
            self.masks[name] = [render_view(spheres, camera).mask for spheres, _ in objects]

    def _get_boxes_and_masks(self, rgb):
        (masks,) = (self.masks[name] for name, frame in self.frames.items() if frame.rgb is rgb)
        pixels = [np.argwhere(mask)[:, ::-1] for mask in masks]
        return [np.r_[each.min(0), each.max(0) + 1].astype(float) for each in pixels], masks

    def detect_boxes(self, rgb, text, max_count):
        boxes_px, _ = self._get_boxes_and_masks(rgb)
        return [
            Detection(scores[text], box_px) for scores, box_px in zip(self._scores, boxes_px, strict=True)
        ]

    def segment_box(self, rgb, box_px):
        self.segment_count += 1
        return [
            mask for box, mask in zip(*self._get_boxes_and_masks(rgb), strict=True) if (box == box_px).all()
        ]

    def segment_points(self, rgb, points_px):
        _, masks = self._get_boxes_and_masks(rgb)
        return [mask for mask in masks if mask[points_px[:, 1], points_px[:, 0]].all()]


@pytest.fixture
def select_objects(settings):
    def select(text, objects, cameras=None, has_depth=True, body="chain", **overrides):
        """Return the index of the selected object in each view, and the number of segmented boxes."""
        cameras = cameras or {"front": FRONT}
        prompter = Prompter(text, settings.prompt.model_copy(update=overrides), torch.device("cpu"))
        prompter.detector = prompter.segmenter = networks = FakeNetworks(objects, cameras, has_depth)
        masks = prompter.segment_object(networks.frames, cameras, body, len(cameras))
        indices = {
            name: int(np.argmin([(mask ^ other).sum() for other in networks.masks[name]]))
            for name, mask in masks.items()
        }
        return indices, networks.segment_count

    return select


@pytest.mark.parametrize("has_depth", [True, False])
@pytest.mark.parametrize("cameras", [{"front": FRONT}, {"front": FRONT, "side": SIDE}], ids=["one", "two"])
def test_prompter_weak_rope_and_strong_tripod_selects_the_rope(select_objects, cameras, has_depth):
    objects = [(TRIPOD_LEG, {"rope": 0.3}), (ROPE, {"rope": 0.03})]
    assert select_objects("rope", objects, cameras, has_depth)[0] == dict.fromkeys(cameras, 1)


def test_prompter_best_box_is_the_rope_segments_no_other(select_objects):
    assert select_objects("rope", [(ROPE, {"rope": 0.05}), (BALL, {"rope": 0.04})]) == ({"front": 0}, 1)


def test_prompter_box_on_half_of_the_rope_gives_the_whole_rope(select_objects):
    objects = [(ROPE[:70], {"rope": 0.2}), (ROPE, {"rope": 0.0})]
    assert select_objects("rope", objects)[0] == {"front": 1}


def test_prompter_equally_rated_strands_gives_the_median_width(settings):
    networks = FakeNetworks([(ROPE, {"rope": 0.2})], {"front": FRONT}, has_depth=False)
    masks = [render_view(ROPE * [1, 1, 1, scale]).mask for scale in (1.3, 0.7, 1.0)]
    networks.segment_box = lambda rgb, box_px: masks
    prompter = Prompter("rope", settings.prompt, torch.device("cpu"))
    prompter.detector = prompter.segmenter = networks
    selected = prompter.segment_object(networks.frames, {"front": FRONT}, "chain", 1)
    np.testing.assert_array_equal(selected["front"], masks[2])


@pytest.mark.parametrize(("score", "expected"), [(0.03, {}), (0.11, {"front": 0})])
def test_prompter_plausible_shape_needs_min_score(select_objects, score, expected):
    assert select_objects("rope", [(STRAIGHT_ROPE, {"rope": score})], has_depth=False)[0] == expected
    assert select_objects("toy", [(BALL, {"toy": score})], body="solid")[0] == expected


@pytest.mark.parametrize(("generic_score", "expected"), [(0.2, {}), (0.04, {"front": 0})])
def test_prompter_weak_text_is_compared_with_the_generic_text(select_objects, generic_score, expected):
    assert select_objects("hose", [(ROPE, {"hose": 0.03, "rope": generic_score})])[0] == expected


@pytest.mark.parametrize("overrides", [{"max_candidates": 1}, {"weak_score_ratio": 1.0}])
def test_prompter_stricter_settings_give_no_mask(select_objects, overrides):
    objects = [(BALL, {"rope": 0.3}), (ROPE, {"rope": 0.03})]
    assert select_objects("rope", objects, **overrides) == ({}, 1)
