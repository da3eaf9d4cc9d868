import os
import signal
import subprocess
import sys
import time
from functools import partial

import pytest

from dyg2t_robot.errors import BadInput
from dyg2t_robot.parallel import cores
from dyg2t_robot.workers.spread import Spread
from tests.workers import chores

# As users write them, with no `__main__` guard.
SCRIPT = """
import sys
from functools import partial
from pathlib import Path
from dyg2t_robot.cli import run
from dyg2t_robot.workers.spread import Spread
from tests.workers.chores import linger

def command(folder: Path, /):
    Spread(2).run([partial(linger, folder / "any")] * 3, lambda amount: None, folder)

sys.exit(run(command))
"""


def test_a_dead_workers_job_is_done_again_and_bad_input_stops_no_other(tmp_path, capsys):
    tasks = [partial(chores.note, tmp_path / "a", 1), chores.refuse, partial(chores.note, tmp_path / "b")]
    amounts = []
    with pytest.raises(BadInput, match="no good"):
        Spread(2).run(tasks, amounts.append, tmp_path)
    assert sum(amounts) == 4
    assert len(set((tmp_path / "a").read_text().split()) - {str(os.getpid())}) == 2
    assert sorted(capsys.readouterr().out.splitlines()) == ["[a] is done", "[b] is done"]
    with pytest.raises(ChildProcessError, match="3 workers died"):
        Spread(2).run([partial(chores.note, tmp_path / name, 9) for name in "cd"], amounts.append, tmp_path)


@pytest.mark.parametrize(("number", "status"), [(signal.SIGTERM, 130), (signal.SIGKILL, -9)])
def test_no_worker_outlives_its_parent(tmp_path, number, status):
    (script := tmp_path / "script.py").write_text(SCRIPT)
    paths = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with subprocess.Popen([sys.executable, script, tmp_path], stderr=subprocess.PIPE, env=paths) as parent:
        while len(found := list(tmp_path.glob("*.pid"))) < 2 and parent.poll() is None:
            time.sleep(0.02)
        parent.send_signal(number)
        # The workers hold this pipe too, so it ends only when they do.
        assert b"Traceback" not in parent.communicate(timeout=60)[1]
    assert (parent.returncode, len(found)) == (status, 2)


def test_slurms_allocation_limits_the_cores(monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    assert cores() == 1
