import threading
from contextlib import ExitStack

import numpy as np
import pytest

from dyg2t_robot.episodes import film
from dyg2t_robot.episodes.film import Film, StoredFilm
from hardware.protocols import ArmState
from tests.rig.test_realsense import Desk


def filmed(folder, frames, before_each):
    """The arm moves at 1 m/s along x, and is polled out of step with the camera."""
    with ExitStack() as stack:
        device = (desk := Desk(stack)).plug()
        with Film(folder, {"left": desk.open(exposure=156)}) as reel:
            first = round(15 * desk.now()) + 1
            for index in range(-1, frames):
                if index == 0:
                    reel.roll(0)
                before_each(index, device)
                reel.note(ArmState(desk.now(), np.zeros(6), np.array([desk.now(), 0, 0]), True))
                while desk.now() + 0.006 < (first + index + 1) / 15:
                    desk.sleep(0.005)
            reel.note(ArmState(desk.now(), np.zeros(6), np.array([desk.now(), 0, 0]), True))
    return StoredFilm(folder)


def test_frames_that_never_arrive_are_counted_and_the_rest_meet_the_arm_in_time(tmp_path):
    stored = filmed(tmp_path, 12, lambda index, device: setattr(device, "plugged_in", index not in (3, 4, 8)))
    assert (stored.kept(), stored.dropped()) == ({"left": 9}, {"left": 3})
    for snapshot in stored.snapshots():
        assert snapshot.arm.tip_m[0] == pytest.approx(snapshot.frames["left"].time_s)
        assert np.median(snapshot.frames["left"].depth) == pytest.approx(9000, abs=30)


def test_a_slow_disk_costs_counted_frames_and_no_memory(tmp_path, monkeypatch):
    caught_up, write = threading.Event(), film.write_images
    monkeypatch.setattr(film, "write_images", lambda *images: caught_up.wait(30) and write(*images))
    stored = filmed(tmp_path, 50, lambda index, device: index == 49 and caught_up.set())
    assert stored.kept()["left"] in (20, 21)
    assert stored.kept()["left"] + stored.dropped()["left"] == 50
