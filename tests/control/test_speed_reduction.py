import json
from dataclasses import replace

import pytest

from dyg2t_robot.control import policy
from dyg2t_robot.control.preflight import resolve_speeds
from dyg2t_robot.plan import plan
from hardware.errors import RigFault
from hardware.mock import ScriptedArm


def get_speeds_m_s(settings):
    rig = settings["rig"]
    return [
        rig["max_speed_m_s"],
        rig["travel_speed_m_s"],
        *(settings[key]["speed_m_s"] for key in ("push", "grasp")),
    ]


@pytest.mark.parametrize(
    ("rig_name", "model_rig", "factor"),
    [("lab", "sim", 0.5), ("lab", None, 0.5), ("lab", "lab", 1), ("sim", "lab", 1)],
)
def test_resolve_speeds_model_of_another_real_rig_halves_speeds(settings, rig, rig_name, model_rig, factor):
    resolved = resolve_speeds(settings, replace(rig, name=rig_name), model_rig)
    expected_m_s = [factor * speed for speed in get_speeds_m_s(settings.model_dump())]
    assert get_speeds_m_s(resolved.model_dump()) == expected_m_s


def test_plan_reduced_speeds_reach_arm_model_and_manifests(
    settings, rig, target, tmp_path, quick_config, monkeypatch
):
    create_forecaster, model_settings = policy.Forecaster, []

    def record_settings(resolved):
        model_settings.append(resolved.model_dump())
        return create_forecaster(resolved)

    monkeypatch.setattr(policy, "Forecaster", record_settings)
    devices = replace(rig, name="lab", arm=ScriptedArm(rig.arm, "collision", at_motion=3))
    with pytest.raises(RigFault, match="collision"):
        plan(
            target,
            "bundled:rope",
            out=tmp_path / "run",
            prompt="none",
            config=quick_config,
            devices=devices,
            yes=True,
        )
    expected_m_s = [speed / 2 for speed in get_speeds_m_s(settings.model_dump())]
    assert [speed for _, speed in devices.arm.motions] == [expected_m_s[1]] * 3 + [expected_m_s[2]]
    assert get_speeds_m_s(*model_settings) == expected_m_s
    for name in ("result.json", "dataset.json", "episode_0000/episode.json"):
        assert get_speeds_m_s(json.loads((tmp_path / "run" / name).read_text())["settings"]) == expected_m_s
