import numpy as np

from benchmarks.kills import Soak, soak


def test_kills_and_a_full_disk_lose_nothing_finished_and_each_command_resumes(tmp_path, capfd):
    """`Soak` raises if finished work changes or does not open."""
    counts = soak(tmp_path, {"collect": 1, "track": 1, "train": 1}, np.random.default_rng(3))
    assert counts["finished"] >= 3
    run = Soak(tmp_path)
    for command, folder, name in (
        ("track", next(run.data.glob("*/tracks.npz")).parent, "tracks.npz"),
        ("train", run.model, "checkpoint.safetensors"),
    ):
        run.undo(command)
        folder.mkdir(exist_ok=True)
        (folder / f".partial-{name}").symlink_to("/dev/full")
        assert run.attempt(command) == 4
        run.finish(command)
    said = capfd.readouterr().err
    assert "Traceback" not in said
