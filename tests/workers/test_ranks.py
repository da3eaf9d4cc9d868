import json
import os
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file

from benchmarks.streaming import write_shoves
from dyg2t_robot.dynamics.batches import Batches
from dyg2t_robot.dynamics.spill import Spill
from dyg2t_robot.episodes.tracks import load_tracks, open_tracks
from dyg2t_robot.train import train

# torchrun itself, but its store would listen on every interface.
TORCHRUN = """
import socket
from torch.distributed import TCPStore, run
from torch.distributed.elastic.rendezvous import static_tcp_rendezvous as rendezvous

server = socket.create_server(("127.0.0.1", 0))
port, listening = server.getsockname()[1], server.detach()
rendezvous.TCPStore = lambda *given, **named: TCPStore(*given, **named, master_listen_fd=listening)
run.main(["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}", "ranks.py"])
"""
RANKS = """
import gc, os
gc.disable()
from dyg2t_robot.dynamics.trainer import Trainer
from dyg2t_robot.errors import BadInput
from dyg2t_robot.train import train

train("data", "timed", minutes=0.01, config="config.yaml", device="cpu")
try:
    train("data", "timed", config="config.yaml", seed=1, device="cpu")
except BadInput as error:
    print(error, flush=True)
step = Trainer._step

def fatal(self, *arguments):
    if self.history.steps == 3 and os.environ["RANK"] == "1":
        os.kill(os.getpid(), 9)
    return step(self, *arguments)

Trainer._step = fatal
train("data", "shared", config="config.yaml", device="cpu")
"""


@pytest.fixture
def data(tmp_path):
    (folder := tmp_path / "data").mkdir()
    for seed in range(2):
        write_shoves(folder / f"{seed}.npz", seed, 300, 3, 8)
    return folder


def test_two_ranks_match_one_process_and_resume_after_one_is_killed(data, tmp_path, config):
    tiny = config("model: {width: 16, layers: 1}\ntrain: {steps: 5, batch: 7}")
    (tmp_path / "ranks.py").write_text(RANKS)
    env = os.environ | {
        "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
        "GLOO_SOCKET_IFNAME": "lo",
    }
    ran = subprocess.run(
        [sys.executable, "-c", TORCHRUN], cwd=tmp_path, env=env, capture_output=True, text=True, timeout=300
    )
    assert ran.stdout.count("held-out key points err") == 1, ran.stderr
    assert ran.stdout.count("differs in its seed") == 2
    assert json.loads((tmp_path / "timed" / "model.json").read_text())["history"]["seconds"] >= 0.6
    with safe_open(tmp_path / "shared" / "checkpoint.safetensors", "pt") as file:
        assert json.loads(file.metadata()["history"])["steps"] in (2, 3)
    shared, alone = (
        load_file(train(data, tmp_path / name, config=tiny, device="cpu") / "checkpoint.safetensors")
        for name in ("shared", "alone")
    )
    torch.testing.assert_close(shared, alone, atol=1e-4, rtol=0)


def test_streamed_batches_are_the_same_and_memory_holds_only_their_index(data, settings, tmp_path):
    write_shoves(data / "0.npz", 0, 1000, 3, 40)
    rest = settings, 4, 0, torch.device("cpu")
    in_memory = Batches(load_tracks(data), *rest)
    tracemalloc.start()
    with Spill(tmp_path) as spill:
        streamed = Batches(open_tracks(data), *rest, spill)
    held_bytes = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held_bytes < (data / "0.npz").stat().st_size / 10
    (start, future_m), (same, same_m) = (
        each.draw(np.random.default_rng(0)) for each in (in_memory, streamed)
    )
    torch.testing.assert_close([vars(start), future_m], [vars(same), same_m], atol=0, rtol=0)
