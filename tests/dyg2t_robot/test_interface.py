import subprocess
import sys
from pathlib import Path

import pytest

from dyg2t_robot.__main__ import COMMANDS
from dyg2t_robot.config import load_settings
from dyg2t_robot.errors import BadInput
from dyg2t_robot.files import atomically, read_manifest

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("name", COMMANDS)
def test_help_loads_nothing_heavy(name):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", f"dyg2t_robot.{name}", "--help"],
        capture_output=True,
        text=True,
    )
    assert (done.returncode, "--help" in done.stdout) == (0, True)
    assert not {line.split()[-1] for line in done.stderr.splitlines()} & {"torch", "numba", "mujoco", "numpy"}


def test_bad_input_exits_with_2_and_no_traceback(tmp_path):
    done = subprocess.run(
        [sys.executable, "-m", "dyg2t_robot", "track", tmp_path], capture_output=True, text=True
    )
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)


def test_the_example_rig_loads_and_the_bundled_model_is_small():
    assert len(load_settings(rig=ROOT / "configs" / "example-rig.yaml").rig.keep_out) == 1
    assert (
        0 < sum(path.stat().st_size for path in (ROOT / "dyg2t_robot" / "bundled" / "rope").iterdir()) < 2e6
    )


def test_a_failed_write_leaves_the_old_file_and_a_newer_format_is_refused(tmp_path):
    (path := tmp_path / "model.json").write_text('{"format_version": 99}')
    with pytest.raises(OSError, match="full"), atomically(path) as partial:
        partial.write_text("half")
        raise OSError("the disk is full")
    with pytest.raises(BadInput, match="format 99"):
        read_manifest(path)
