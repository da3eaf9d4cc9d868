"""Input that must end in exit status 2 with its true cause."""

import shutil
import signal
from importlib import import_module
from pathlib import Path

import pytest
from safetensors.torch import load_file, save_file

from dyg2t_robot import cli
from dyg2t_robot.__main__ import COMMANDS
from dyg2t_robot.errors import BadInput
from dyg2t_robot.evaluate import evaluate
from dyg2t_robot.io.point_clouds import write_cloud
from dyg2t_robot.plan import plan

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def keep_process_state(monkeypatch):
    """`cli.run` would change the signal handlers and the garbage collector of the test process."""
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setattr(cli.gc, "set_threshold", lambda *_: None)


@pytest.mark.parametrize(
    "arguments",
    [
        "--fold left --fold top",
        "--fold=left --fold top",
        "--turn-deg 1 --turn_deg=2",
        "--dry-run --no-dry-run",
        "--no_dry_run --dry_run",
    ],
)
def test_run_repeated_flag_exits_with_2(arguments, capsys):
    def command(fold: str = "", turn_deg: float = 0, dry_run: bool = False):
        pytest.fail("the command ran")

    assert cli.run(command, arguments.split()) == 2
    assert "more than once" in capsys.readouterr().err


def test_run_distinct_flags_with_equal_values_calls_command():
    calls = []

    def command(move_mm: tuple[float, float], start: str, start_units: str):
        calls.append((move_mm, start, start_units))

    assert cli.run(command, ["--move-mm", "-5", "-5", "--start", "m", "--start-units=m"]) == 0
    assert calls == [((-5, -5), "m", "m")]


@pytest.mark.parametrize("name", COMMANDS)
def test_run_repeated_flag_in_argv_exits_with_2(name, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", [name, "--out", "a", "--out", "b", "--help"])
    assert cli.run(getattr(import_module(f"dyg2t_robot.{name}"), name)) == 2
    assert "--out is given more than once" in capsys.readouterr().err


@pytest.fixture(params=[1e4, 1e12])
def diverged_model(request, tmp_path):
    directory = shutil.copytree(ROOT / "dyg2t_robot" / "bundled" / "rope", tmp_path / "model")
    weights = load_file(path := directory / "weights.safetensors")
    scaled = {
        name: value * request.param if value.is_floating_point() else value for name, value in weights.items()
    }
    save_file(scaled, path.with_suffix(".new"))
    path.with_suffix(".new").replace(path)
    return str(directory)


def test_evaluate_diverged_model_names_predictions(diverged_model):
    with pytest.raises(BadInput, match=r"predictions of the model .* are not finite"):
        evaluate(ROOT / "benchmarks" / "recorded" / "pushes", diverged_model)


def test_plan_diverged_model_names_predictions(diverged_model, arc, tmp_path):
    write_cloud(start := tmp_path / "start.ply", arc(0.5).surface(3000))
    write_cloud(target := tmp_path / "target.ply", arc(3.0).surface(3000))
    with pytest.raises(BadInput, match=r"predictions of the model .* are not finite"):
        plan(target, diverged_model, max_moves=1, start=start, out=tmp_path / "run")
