"""Bare track files as people save them: the same tracks as from a clean file, or the cause."""

import numpy as np
import pytest

from dyg2t_robot.episodes.tracks import load_tracks
from dyg2t_robot.errors import BadInput

POINTS_M = np.arange(150).reshape(5, 10, 3) / 256
CLEAN = {
    "points": POINTS_M,
    "times": np.arange(5) / 4,
    "tools": POINTS_M[:, :1],
    "grasped": np.ones((5, 1), bool),
    "tool_radius": [0.01],
    "tool_wxyz": np.tile([0.0, 1, 0, 0], (5, 1, 1)),
    "valid": POINTS_M[..., 0] > 0,
    "move": [-1, 0, 0, 1, 1],
    "group": "3",
}


def loaded(folder, arrays):
    np.savez(folder / "mine.npz", **arrays)
    (tracks,) = load_tracks(folder)
    return tracks


@pytest.mark.parametrize(
    "changes",
    [
        {"points": np.asfortranarray(POINTS_M, ">f2"), "valid": CLEAN["valid"] * np.uint8(255)},
        {"tools": POINTS_M[:, 0], "grasped": np.ones(5), "tool_wxyz": CLEAN["tool_wxyz"][:, 0]},
        {"grasped": True, "tool_radius": 0.01, "times": CLEAN["times"][:, None]},
        {"times": np.datetime64("2024-05-01") + np.arange(5) * np.timedelta64(250, "ms")},
        {"move": [np.nan, 0, 0, 1, 1], "valid": np.where(CLEAN["valid"], 1, np.nan)},
        {"group": [3.0], "notes": {"who": None}},
        {"group": b"3"},
    ],
)
def test_other_forms_give_the_same_tracks(tmp_path, changes):
    expected, found = loaded(tmp_path, CLEAN), loaded(tmp_path, dict(reversed((CLEAN | changes).items())))
    np.testing.assert_equal(vars(found), vars(expected))
    assert found.fingerprint() == expected.fingerprint()


def test_empty_lists_mean_no_tool(tmp_path):
    tracks = loaded(tmp_path, CLEAN | {"tools": [], "grasped": [], "tool_radius": [], "tool_wxyz": []})
    assert (tracks.tools.shape, tracks.grasped.shape, tracks.tool_wxyz) == ((5, 0, 3), (5, 0), None)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"grasped": np.full(5, 0.04)}, "`grasped` must be true or false"),
        ({"tools": None}, "`tools` must be a plain array"),
        ({"times": list("abcde")}, "`times` holds str"),
        ({"times": [0, 1, 2, 2, 3]}, "unlike frame 3"),
        ({"times": np.arange(5) * 33_000_000}, "nanoseconds"),
        ({"tool_radius": 10}, "give metres"),
        ({"valid": np.ones((10, 5))}, r"`valid` has shape \(10, 5\), not \(5, 10\)"),
    ],
)
def test_a_doubtful_key_is_named(tmp_path, changes, cause):
    with pytest.raises(BadInput, match=f"mine.npz.*{cause}"):
        loaded(tmp_path, CLEAN | changes)


def test_strays_are_skipped_and_a_damaged_file_is_not(tmp_path, capsys):
    np.savez(tmp_path / "calibration.npz", k=np.eye(3))
    (tmp_path / "old.npz").mkdir()
    for name in ("._mine.npz", "notes.txt"):
        (tmp_path / name).write_text("junk")
    assert loaded(tmp_path, CLEAN).name == "mine.npz"
    assert "calibration.npz: it has no `points`" in capsys.readouterr().out
    (tmp_path / "cut.npz").write_bytes((tmp_path / "mine.npz").read_bytes()[:900])
    with pytest.raises(BadInput, match=r"cut\.npz: it is cut short"):
        load_tracks(tmp_path)
