"""--config and --rig files as editors save them, and as people get them wrong."""

from contextlib import suppress
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from dyg2t_robot.config import load_settings
from dyg2t_robot.errors import BadInput
from dyg2t_robot.goals.frames import camera_poses

CONFIGS = Path(__file__).parents[2] / "configs"
RIG = "# é\nkeep_out:\nclearance_m: 0.004  # a note\nrealsense:\n  fps: 10\n"
TEXTS = {"rig": RIG, "config": "plan:\nrig:\n" + "".join(f"  {line}\n" for line in RIG.splitlines())}
SAVED_AS = {
    "BOM": lambda text: text.encode("utf-8-sig"),
    "UTF-16 and CRLF": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16, big-endian": lambda text: f"\ufeff{text}".encode("utf-16-be"),
    "tabs": lambda text: text.replace("  ", "\t").replace(": ", ":\t").encode(),
    "exponents": lambda text: text.replace("0.004", "4e-3").replace("10", "1e1").encode(),
    "an alias": lambda text: text.replace("fps: 10", "<<: {fps: &ten 10, warm_up_frames: *ten}").encode(),
}
BOMB = "0: &0 {a: 1}\n" + "".join(f"{i + 1}: &{i + 1} {{<<: [*{i}, *{i}, *{i}]}}\n" for i in range(30))


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    path = tmp_path_factory.mktemp("mes réglages") / "Lab.YML"

    def loaded(flag, content):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load_settings(**{flag: path})

    return loaded


@pytest.mark.parametrize("flag", TEXTS)
@pytest.mark.parametrize("form", SAVED_AS)
def test_settings_read_as_editors_save_them(load, flag, form):
    rig = load(flag, SAVED_AS[form](TEXTS[flag])).rig
    assert (rig.clearance_m, rig.realsense.fps, rig.keep_out) == (0.004, 10, ())


@pytest.mark.parametrize("content", ["", "\ufeff# nothing yet\r\n", "---\n"])
def test_load_settings_empty_config_changes_nothing(load, settings, content):
    assert load("config", content) == settings


@pytest.mark.parametrize(
    "content", ["", "\ufeff# nothing yet\r\n", "---\n", "{}", "arm:\n  # kind: xarm\n", "arm: {address: }"]
)
def test_load_settings_empty_rig_raises(load, content):
    with pytest.raises(BadInput, match=r"Lab\.YML is empty"):
        load("rig", content)


@pytest.mark.parametrize("flag", TEXTS)
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("- a list", "key: value"),
        ("a: 1\nb: [", "cannot read .*Lab.YML: line 2"),
        ("a: !!python/object/apply:print []", "could not determine a constructor"),
        ("a: {b: 1,\n b: 2}", "line 2: the key b stands twice"),
        ("a:\n\tb: 1\n    c: 2", "both tabs and spaces"),
        ("# é".encode("cp1252"), "save it as UTF-8"),
        (BOMB, "over 10,000 values"),
        ("a: &a [*a]", "over 10,000 values"),
        ("[" * 100, "nested more than 30"),
        ("#" * 1_000_001, "over 1,000,000 bytes"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_a_bad_file_is_refused_with_its_cause(load, flag, content, cause):
    with pytest.raises(BadInput, match=cause):
        load(flag, content)


@pytest.mark.parametrize(
    ("flag", "text", "cause"),
    [
        ("config", "push: {sped_m_s: 0.1}", "push.sped_m_s; did you mean speed_m_s"),
        ("config", "horizon: 2", "did you mean plan.horizon"),
        ("config", "push: {speed_m_s: 3}", "above rig.max_speed_m_s"),
        ("config", "push: {height_m: .nan}", "push.height_m"),
        ("config", "plan: {horizon: two}", "plan.horizon.*integer.*'two'"),
        ("config", "plan: {max_moves: yes}", "max_moves is no switch"),
        ("config", "plan:\n horizon:2", "plan must hold `key: value`"),
        ("config", "object: cloth", "is for --object cloth"),
        ("config", "rig: {fence: {low: [-0.3, -0.3, -0.01]}}", "above the table"),
        ("config", "rig: {arm: {kind: kuka}}", "rig.arm.kind"),
        ("config", "sim: {rope: {length_m: 450}}", "sim.rope.length_m.*450"),
        ("config", "sim: {cameras: {positions_m: [[0, 0, 0]]}}", "positions_m.*greater than 0"),
        ("rig", "rig: {clearance_m: 0.004}", "no `rig:` above"),
        ("rig", "keepout: []", "did you mean keep_out"),
        ("rig", "keep_out: [{low: [0, 0, 0], hihg: [1, 1, 1]}]", "did you mean high"),
        ("rig", "keep_out: {low: [0, 0, 0], high: [1, 1, 1]}", "keep_out.*a list"),
        ("rig", "keep_out: [{low: [-440, 0, 0], high: [-360, 90, 400]}]", "keep_out.*in metres"),
        ("rig", "workspace: {low: [-300, -200, 0]}", "workspace.low is in metres"),
    ],
)
def test_a_bad_setting_is_named(load, flag, text, cause):
    with pytest.raises(BadInput, match=cause):
        load(flag, text)


def test_a_simulated_camera_may_look_straight_down(load):
    pose = camera_poses(load("config", "sim: {cameras: {positions_m: [[0, 0, 1]]}}"))["camera_0"]
    assert pose[:3].tolist() == [[1, 0, 0, 0], [0, -1, 0, 0], [0, 0, -1, 1]]


def test_a_preset_goes_by_its_name():
    assert load_settings(config="clutter").sim.clutter == 3
    with pytest.raises(BadInput, match="did you mean the preset clutter"):
        load_settings(config="cluter")


def places(section):
    inner = ((key, *rest) for key, each in section.items() if isinstance(each, dict) for rest in places(each))
    return [*((key,) for key in section), *inner]


PLACES = places(yaml.safe_load((CONFIGS / "default-rig.yaml").read_bytes()))
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3) | st.dates(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["low", 1, None]), inner),
    max_leaves=4,
)


@given(st.sampled_from(PLACES), values)
def test_any_value_anywhere_is_taken_or_refused(load, place, value):
    for key in reversed(place):
        value = {key: value}
    with suppress(BadInput):
        assert load("config", yaml.dump(value)).rig.fence.low[2] > 0


@pytest.mark.parametrize("key", ["inertia", "bounces"])
def test_a_switch_that_the_data_would_decide_can_be_set(config, key):
    assert getattr(load_settings(config=config(f"model: {{{key}: false}}")).model, key) is False
