"""The viewer and the report in Chromium, which draws in software here, so the window is small."""

import cv2
import numpy as np

from dyg2t_robot.viewer.stage import TRIED
from tests.viewer.conftest import MARKUP


def test_the_report_shows_its_pictures_and_video_and_names_as_text(tab, stored):
    tab.goto((stored / "report.html").as_uri())
    assert MARKUP in tab.inner_text("body")
    assert tab.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True, True]
    tab.locator("video").scroll_into_view_if_needed()  # Chromium plays it only once it is in sight.
    tab.wait_for_function("document.querySelector('video').currentTime > 0")
    assert tab.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_a_person_drags_a_push_approves_a_move_and_stops(tab, supervised):
    with supervised(dry_run=True, name=MARKUP) as live:
        tab.goto(f"{live.address}&fixedDpr=0.5")
        approve = tab.get_by_role("button", name="Approve move 1")
        approve.wait_for()
        assert MARKUP in tab.inner_text("body")
        tab.locator(".mantine-Notification-closeButton").dispatch_event("click")
        tab.get_by_role("combobox", name="Dragging").dispatch_event("click")
        tab.get_by_role("option", name="tries a push").dispatch_event("click")
        tab.get_by_text("Drag across the table").wait_for()
        tab.mouse.move(120, 240)
        tab.mouse.down()
        tab.mouse.move(130, 150)
        tab.mouse.up()
        tab.get_by_text("Its points would move").wait_for()
        picture = cv2.imdecode(np.frombuffer(tab.screenshot(), np.uint8), cv2.IMREAD_COLOR_RGB)
        assert (np.abs(picture[:, :380] - np.array(TRIED)).max(-1) < 40).sum() > 50
        approve.dispatch_event("click")
        tab.get_by_role("button", name="Approve move 2").wait_for()
        tab.get_by_role("checkbox").first.press("Escape")
        run = live.outcome.result(120)
        tab.get_by_text("Interrupted: it was stopped from the viewer.").wait_for()
    assert (run.status, len(run.moves), live.rig.arm.motions) == ("interrupted", 1, [])
