import pytest

from dyg2t_robot.plan import plan


@pytest.mark.parametrize(("error_m", "is_named"), [(0.001, False), (0.005, True)])
def test_plan_short_of_goal_names_calibration_only_if_it_is_off(target, tmp_path, config, error_m, is_named):
    settings = config(f"sim: {{cameras: {{calibration_error_m: {error_m}}}}}\ngaussians: {{drive: none}}")
    run = plan(target, max_moves=1, out=tmp_path / "run", config=settings)
    assert run.status == "out_of_moves"
    assert ("calibration" in run.reason) == is_named
