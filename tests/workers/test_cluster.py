import gc
import os
import re
import shutil
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from zipfile import ZipFile, is_zipfile

import pytest

from dyg2t_robot.collect import collect
from dyg2t_robot.episodes.recording import Episode
from dyg2t_robot.errors import BadInput
from dyg2t_robot.track import track
from dyg2t_robot.workers import cluster
from dyg2t_robot.workers.attempts import new_episode, salvage

distributed = pytest.importorskip("distributed")
LOOPBACK = {
    "host": "127.0.0.1",
    "dashboard_address": None,
    "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
}
QUICK = "sim: {cameras: {width: 320, height: 180}}\ngaussians: {fit_steps: 2}"


def contents(folder):
    """Zip files hold the time of their writing, so their members stand for them."""

    def read(path):
        if not is_zipfile(path):
            return path.read_bytes()
        with ZipFile(path) as archive:
            return {name: archive.read(name) for name in archive.namelist()}

    return {p.relative_to(folder): read(p) for p in folder.rglob("*") if p.is_file() and p.name != ".lock"}


def test_two_workers_match_one_process_though_one_is_killed(tmp_path, config):
    quick, data = config(QUICK), tmp_path / "cluster"
    collected = contents(alone := collect(3, tmp_path / "alone", config=quick, workers=1))
    tracked = shutil.copytree(alone, tmp_path / "tracked")
    track(alone, config=quick, workers=1)
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, memory_limit=0, **LOOPBACK) as workers,
        distributed.Client(workers, set_as_default=False) as client,
        ThreadPoolExecutor() as pool,
    ):
        client.run(gc.disable)  # It slows the imports.
        address, pids = workers.scheduler_address, client.run(os.getpid)
        assert track(tracked, config=quick, scheduler=address) == 2
        collecting = pool.submit(collect, 3, data, config=quick, scheduler=address)
        while not any(data.glob(".attempt-*/episode_0000/move_0000")) and not collecting.done():
            time.sleep(0.01)
        tasks = workers.scheduler.tasks.values()
        victim = min((task for task in tasks if task.processing_on), key=lambda task: task.priority)
        os.kill(pids[victim.processing_on.address], 9)
        collecting.result()
        assert victim.suspicious == 1
    assert contents(data) == collected
    assert contents(tracked) == contents(alone)


def test_the_first_whole_attempt_wins_and_unfinished_ones_keep_their_moves(tmp_path):
    def write(mark, folder):
        for move in range(2):
            (folder / f"move_{move:04d}").mkdir(parents=True)
            (folder / "episode.json").write_text(mark)
            yield 1

    first, second = tmp_path / "episode_0000", tmp_path / "episode_0001"
    next(presumed_dead := new_episode(partial(write, "late"), first))
    next(new_episode(partial(write, "cut short"), second))
    list(new_episode(partial(write, "again"), first))
    list(presumed_dead)
    salvage(tmp_path)
    found = [((p / "episode.json").read_text(), len(Episode(p).moves())) for p in sorted(tmp_path.iterdir())]
    assert found == [("again", 2), ("cut short", 1)]


def test_what_cannot_work_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "_CONNECT_S", 0.1)
    with socket.socket() as deaf, pytest.raises(BadInput, match="no Dask scheduler answers"):
        deaf.bind(("127.0.0.1", 0))
        collect(2, tmp_path, scheduler=(address := f"tcp://127.0.0.1:{deaf.getsockname()[1]}"))
    with pytest.raises(BadInput, match="simulated episodes"):
        collect(2, tmp_path, scheduler=address, teleop=True)
    with pytest.raises(BadInput, match="does not see"):
        cluster._perform(b"", tmp_path / "elsewhere" / "probe", cluster.version("dyg2t-robot"))
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(BadInput, match=re.escape('pip install ".[cluster]"')):
        collect(2, tmp_path, scheduler=address)
