import json
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers

from benchmarks.cable_metrics import score_cable
from benchmarks.real_prompts import (
    CABLE_PROMPT,
    count_false_alarms,
    create_prompter,
    import_without_masks,
    read_table_views,
    track_cable,
)
from benchmarks.real_scene import DETECTOR
from benchmarks.trials import covered, with_masks
from dyg2t_robot.collect import collect
from dyg2t_robot.config import load_settings
from dyg2t_robot.control.opening import prompter_on
from dyg2t_robot.control.simulated import open_cell
from dyg2t_robot.control.tasks import make_target
from dyg2t_robot.episodes.dataset import Dataset
from dyg2t_robot.errors import BadInput
from dyg2t_robot.goal import goal
from dyg2t_robot.importers.gs_demo import read_gs_dynamics
from dyg2t_robot.io.point_clouds import read_cloud, write_cloud
from dyg2t_robot.perception.clouds import chamfer_m
from dyg2t_robot.perception.scene import find_clutter, outside, picture
from dyg2t_robot.plan import plan
from dyg2t_robot.track import track
from dyg2t_robot.tracking.tracker import Tracker
from dyg2t_robot.video.scores import jaccard
from hardware.errors import SceneRefused
from hardware.settings import Box

OWL = f"prompt: {{detector: {DETECTOR}}}\n"


def test_prompter_real_rope_mask_matches_the_published_one(public_data):
    calibration, snapshot = read_gs_dynamics(public_data / "real-rope")
    frames = {"camera_1": snapshot.frames["camera_1"]}
    masks = create_prompter("Rope.").segment_object(frames, calibration.cameras, "chain", 1)
    assert jaccard(masks["camera_1"], snapshot.masks["camera_1"]) > 0.93


def test_tracker_prompted_real_cable_is_within_tolerance(public_data, tmp_path):
    episode = import_without_masks(public_data / "d405-cable/frame_12", tmp_path)
    expected = json.loads((public_data / "d405-cable/expected.json").read_text())["frame_12"]
    scores = score_cable(track_cable(episode, create_prompter(CABLE_PROMPT)), expected)
    assert scores["within_tolerance"], scores


def test_prompter_real_tables_without_a_rope_give_no_mask(public_data):
    views = read_table_views(public_data / "realsense-tables")
    # Each takes several SAM calls, so the benchmark has the other five.
    assert count_false_alarms("rope", list(views.values())[:2]) == {"frame_count": 2, "false_alarm_count": 0}


def test_goal_prompt_in_clutter_saves_only_the_rope(tmp_path, config):
    settings = config(OWL + "sim: {clutter: 3}")
    _, truth = open_cell(load_settings(config=settings), np.random.default_rng(4))
    saved = goal(tmp_path / "now.ply", prompt="rope", config=settings, seed=4)
    assert chamfer_m(read_cloud(saved), truth.surface(5000)) < 0.004


def test_track_absent_object_raises_and_writes_no_tracks(untracked, config):
    # The detector searches every picture, so one camera is enough.
    stored = json.loads((path := untracked / "episode_0000/episode.json").read_text())
    stored["calibration"]["cameras"] = {"camera_0": stored["calibration"]["cameras"]["camera_0"]}
    path.write_text(json.dumps(stored))
    with pytest.raises(BadInput, match='nothing that is both a "banana"'):
        track(
            untracked, prompt="banana", config=config(f"prompt: {{detector: {DETECTOR}, max_candidates: 1}}")
        )
    assert not list(untracked.rglob("tracks.npz"))


def test_detector_local_grounding_dino_gives_its_best_box(tmp_path):
    torch.manual_seed(0)
    words = [
        "[PAD]",
        *map(str, range(99)),
        "[UNK]",
        "[CLS]",
        "[SEP]",
        "[MASK]",
        *(f"x{i}" for i in range(908)),
        ".",
        "a",
        "rope",
    ]
    small = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
    swin = transformers.SwinConfig(embed_dim=8, depths=[1] * 4, num_heads=[1] * 4, out_indices=[2, 3, 4])
    sizes = {
        "d_model": 32,
        "encoder_layers": 1,
        "decoder_layers": 2,
        "encoder_ffn_dim": 32,
        "decoder_ffn_dim": 32,
        "num_queries": 10,
    }
    text = transformers.BertConfig(vocab_size=len(words), **small)
    model = transformers.GroundingDinoForObjectDetection(
        transformers.GroundingDinoConfig(backbone_config=swin, text_config=text, **sizes)
    )
    model.save_pretrained(tmp_path)
    images = transformers.GroundingDinoImageProcessorPil(size={"shortest_edge": 128, "longest_edge": 192})
    tokenizer = transformers.BertTokenizer(vocab={word: index for index, word in enumerate(words)})
    (processor := transformers.GroundingDinoProcessor(images, tokenizer)).save_pretrained(tmp_path)

    rgb = np.random.default_rng(0).integers(0, 255, (90, 160, 3), np.uint8)
    detector = create_prompter("rope", str(tmp_path)).detector
    (best,) = detector.detect_boxes(rgb, "rope", 1)
    with torch.no_grad():
        outputs = model.eval()(**processor(images=rgb, text="a rope.", return_tensors="pt"))
    scores = outputs.logits[0].sigmoid().amax(-1)
    x, y, width, height = outputs.pred_boxes[0, scores.argmax()].numpy() * [160, 90, 160, 90]
    assert best.score == pytest.approx(float(scores.max()))
    assert best.box_px == pytest.approx(
        [x - width / 2, y - height / 2, x + width / 2, y + height / 2], abs=1e-3
    )
    # A full stop separates GroundingDINO's labels.
    for text, equivalent in [("1.5 m rope", "1 point 5 m rope"), ("approx. 1 m rope", "approx 1 m rope")]:
        assert (
            detector.detect_boxes(rgb, text, 1)[0].score == detector.detect_boxes(rgb, equivalent, 1)[0].score
        )


def test_detector_missing_model_error_names_the_setting(tmp_path):
    with pytest.raises(BadInput, match=r"cannot load.*set prompt\.detector"):
        create_prompter("rope", str(tmp_path)).segment_object({}, {}, "chain", 1)


def test_prompter_on_real_rig_defaults_to_the_object_name(settings):
    rig, _ = open_cell(settings, np.random.default_rng(0))
    assert prompter_on(rig, None, settings, None) is None
    assert prompter_on(replace(rig, name="lab"), None, settings, None).text == "rope"
    assert prompter_on(replace(rig, name="lab"), "none", settings, None) is None


def test_the_prompt_runs_once_and_again_only_when_lost(dataset, settings):
    class FirstFrameMasks:
        text, calls = "rope", 0

        def segment_object(self, frames, cameras, body, max_view_count):
            self.calls += 1
            return with_masks(episode, next(episode.snapshots())).masks if self.calls == 1 else {}

    episode, asked = Dataset(dataset).episodes()[0], FirstFrameMasks()
    tracker, snapshots = (
        Tracker(episode.calibration, settings.without_gaussians(), True, asked),
        episode.snapshots(),
    )
    assert all(tracker.update(last := next(snapshots)).found for _ in range(12))
    assert asked.calls == 1
    assert not tracker.update(covered(replace(last, arm=replace(last.arm, moving=False)))).found
    assert asked.calls == 2


def test_a_can_is_clutter_but_a_hand_or_a_newcomer_is_not(settings, arc):
    rng, rope = np.random.default_rng(0), arc().surface(1000)
    can, newcomer = (rng.uniform([x, 0.15, 0.005], [x + 0.04, 0.19, 0.05], (800, 3)) for x in (0.1, -0.1))
    arm = rng.uniform([0.25, -0.2, 0.005], [0.44, -0.15, 0.04], (4000, 3))
    (box,) = clutter = find_clutter(np.vstack([rope, can, arm]), rope, settings.rig)
    assert box.contains(can).all()
    unexplained = [
        len(picture(0, np.vstack([rope, can, more]), rope, clutter, settings.rig).unexplained_m)
        for more in (rope, arm, newcomer)
    ]
    assert unexplained[0] == 0 < min(unexplained[1:])


def test_a_cable_beside_the_rope_is_boxed_without_it(settings, arc):
    rope, cable = arc().surface(1000), arc(radius_m=0.01, centre_m=(0, -0.1)).surface(6000)
    clutter = find_clutter(np.vstack([rope, cable]), rope, settings.rig)
    assert Box(low=cable.min(0), high=cable.max(0) + 0.01).contains(rope).any()
    assert outside(rope, clutter).all()
    assert outside(cable, clutter).mean() < 0.05


def gaps_m(layout, points):
    return min(thing.gap_m(points) + 0.3 * thing.radius_m * thing.square for thing in layout.clutter)


def test_the_planner_keeps_tool_and_rope_clear_of_clutter(tmp_path, config):
    cluttered = config("sim: {clutter: 3}\nmasks: {expect_clutter: true}\ngaussians: {drive: none}")
    settings = load_settings(config=cluttered)
    layout = open_cell(settings, np.random.default_rng(2))[1].layout
    write_cloud(tmp_path / "goal.ply", make_target(settings, 2))
    run = plan(tmp_path / "goal.ply", max_moves=5, out=tmp_path / "run", config=cluttered, seed=2)
    assert len(run.obstacles_m) == 3
    assert run.chamfer_mm[-1] < run.chamfer_mm[0] / 3
    assert gaps_m(layout, np.vstack([np.linspace(*decision.move) for decision in run.decisions])) > 0.01
    assert min(gaps_m(layout, read_cloud(path)) for path in (tmp_path / "run" / "truth").iterdir()) > 0.005


def test_collecting_works_around_clutter_only_when_told_to_expect_it(tmp_path, config):
    assert Dataset(collect(4, tmp_path / "a", config="clutter")).count_moves() == 4
    with pytest.raises(SceneRefused, match="neither the object nor the arm"):
        collect(2, tmp_path / "b", config=config("sim: {clutter: 2}"))
