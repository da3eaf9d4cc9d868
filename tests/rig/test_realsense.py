"""The driver, through librealsense's real pipeline, fed by software devices."""

import gc
from contextlib import ExitStack, closing

import cv2
import numpy as np
import pyrealsense2 as rs
import pytest

from calibration.record import Calibration
from dyg2t_robot.config import load_settings
from dyg2t_robot.control.capture import Cameras
from dyg2t_robot.control.checks import same_cameras
from hardware import extras
from hardware.errors import BadInput, RigFault
from hardware.loopback.cameras import SoftwareCamera, SoftwareUsb
from hardware.loopback.stage import coaxial
from hardware.mock import ManualClock
from hardware.optics import Lens, Optics
from hardware.protocols import WallClock
from hardware.realsense import camera as camera_module
from hardware.realsense.camera import RealSense
from hardware.realsense.devices import Usb
from hardware.transforms import apply, rigid

COLOUR = Lens(
    width=320, height=180, fx=161, fy=160, cx=158, cy=92, distortion=(-0.055, 0.066, 1e-3, 1e-3, -0.02)
)
DEPTH = Lens(width=212, height=120, fx=106, fy=106, cx=105, cy=61)
COLOUR_FROM_DEPTH = rigid(np.array([0.004, -0.003, 0.002]), np.array([-0.059, 0.0, 0.0]))
OPTICS = Optics(colour=COLOUR, depth=DEPTH, colour_from_depth=COLOUR_FROM_DEPTH.tolist(), depth_unit_m=1e-4)
SIZES = {"colour_size": (320, 180), "depth_size": (212, 120), "start_s": 1.0}
SETTINGS = load_settings().rig.realsense.model_copy(update=SIZES)
D455_DRIFT = 639.11 / 634.84  # warm over cold focal length; it moves the marker by 0.9 px
MARKER_M = np.array([0.85, 0.3, 1.0])


def wall(shade=100):
    return np.full((180, 320, 3), shade, np.uint8), np.full((120, 212), 9000, np.uint16)


class Desk(ManualClock):
    """Cameras that send while the clock sleeps, each a little after the last."""

    def __init__(self, stack):
        super().__init__()
        self._stack, self.usb = stack, SoftwareUsb([])

    def sleep(self, seconds):
        for _ in range(max(round(seconds / 0.005), 1)):
            super().sleep(0.005)
            for index, device in enumerate(self.usb.cameras):
                device.tick(self.now() - 0.02 * index)

    def plug(self, serial="7", draw=wall, usb="3.2"):
        self.usb.cameras.append(SoftwareCamera(serial, OPTICS, 15, draw, usb))
        return self.usb.cameras[-1]

    def open(self, serial="7", **changes):
        camera = RealSense(serial, SETTINGS.model_copy(update=changes), self, self.usb)
        self._stack.enter_context(closing(camera)).start()
        camera.warm_up()
        return camera


@pytest.fixture
def desk():
    with ExitStack() as stack:
        yield Desk(stack)


def sdk_pixel(lens, point_m):
    known = rs.intrinsics()
    known.width, known.height, known.fx, known.fy = lens.width, lens.height, lens.fx, lens.fy
    known.ppx, known.ppy, known.coeffs = lens.cx, lens.cy, lens.distortion
    known.model = rs.distortion.inverse_brown_conrady
    return np.array(rs.rs2_project_point_to_pixel(known, list(point_m)))


def test_colour_and_depth_meet_on_one_undistorted_grid(desk):
    """A card near the picture's corner, drawn into each imager by the SDK's own projection."""
    corners_m = np.array([0.4, -0.2, 0.55]) + 0.05 * np.array(
        [[-1, -1, 0], [1, -1, 0], [1, 1, 0], [-1, 1, 0]]
    )
    rgb, depth = wall()
    in_colour_m = apply(COLOUR_FROM_DEPTH, corners_m)
    for image, lens, points_m, value in (
        (rgb, COLOUR, in_colour_m, (255,) * 3),
        (depth, DEPTH, corners_m, (5500,)),
    ):
        outline = np.array([sdk_pixel(lens, point) for point in points_m])
        cv2.fillConvexPoly(image, (16 * outline).round().astype(np.int32), value, shift=4)
    desk.plug(draw=lambda: (rgb, depth))
    frame = (camera := desk.open()).read(1)
    column, row, depth_m = COLOUR.pinhole(1e-4, np.eye(4)).project(in_colour_m).mean(0)
    near = (frame.depth > 0) & (frame.depth < 7000)
    for card in (frame.rgb[..., 0] > 180, near):
        assert np.argwhere(card).mean(0) == pytest.approx([row, column], abs=0.7)
    assert camera.developer.optics.depth_unit_m * np.median(frame.depth[near]) == pytest.approx(
        depth_m, abs=5e-4
    )


def test_cameras_are_told_apart_by_serial_and_matched_in_time(desk):
    for index in range(4):
        desk.plug(f"00{index}", lambda index=index: wall(50 + 40 * index))
    cameras, kept = Cameras({f"c{i}": desk.open(f"00{3 - i}") for i in range(4)}, desk), []
    # The SDK stops once 16 of its own frames are held.
    for _ in range(40):
        kept.append(frames := cameras.frames())
        assert [frame.rgb[90, 160, 0] for frame in frames.values()] == [170, 130, 90, 50]
        assert np.ptp([frame.time_s for frame in frames.values()]) < 1 / 15 + 0.005
        assert all(-1e-6 < desk.now() - frame.time_s < 2 / 15 for frame in frames.values())
    assert (np.diff([frames["c0"].time_s for frames in kept]) > 0).all()


def test_dark_first_frames_are_skipped_and_the_exposure_is_fixed(desk):
    shades = iter(range(0, 120, 4))
    device = desk.plug(draw=lambda: wall(next(shades, 120)))
    device.right_exposure = 400.0
    assert desk.open().read(1).rgb.mean() == pytest.approx(120, rel=0.1)
    automatic = "enable_auto_exposure", "enable_auto_white_balance", "auto_exposure_priority"
    assert [device.option(name) for name in automatic] == [0, 0, 0]
    assert device.option("exposure") == pytest.approx(400, rel=0.2)


@pytest.mark.parametrize("stream", ["colour", "depth"])
def test_a_stalled_stream_is_never_paired_with_new_frames(desk, stream):
    device, camera = desk.plug(), desk.open()
    cameras = Cameras({"left": camera}, desk)
    cameras.frames()
    device.stalled = {stream}
    with pytest.raises(RigFault, match=r"camera left: no new frame.*7 is stalled"):
        for _ in range(2):  # One pair may have been on its way.
            cameras.frames()


def test_a_slow_reader_never_gets_the_last_frame_of_an_unplugged_camera(desk):
    device, cameras = desk.plug(), Cameras({"left": desk.open()}, desk)
    desk.sleep(0.2)
    device.plugged_in = False
    desk.sleep(1.0)
    with pytest.raises(RigFault, match=r"camera left: its newest frame is 1\.\d s old"):
        cameras.frames()


@pytest.mark.parametrize(("error_s", "cause"), [(-5.0, "old"), (5.0, "ahead")])
def test_a_wrong_host_time_stamp_is_refused(desk, error_s, cause):
    device = desk.plug()
    device.host_clock_error_s = error_s
    with pytest.raises(RigFault, match=cause):
        Cameras({"left": desk.open(exposure=156)}, desk).frames()


def test_stamp_global_time_in_the_future_becomes_the_arrival_time(desk):
    device, times_s = desk.plug(), []
    device.host_clock_error_s = 0.0
    cameras = Cameras({"left": desk.open(exposure=200)}, desk)
    device.host_clock_error_s = 0.3
    for _ in range(3):
        times_s.append(cameras.frames(desk.now())["left"].time_s)
        assert times_s[-1] == pytest.approx(desk.now())
    assert np.diff(times_s) == pytest.approx(1 / 15, abs=0.01)


def test_warm_up_d405_exposure_is_in_microseconds(desk):
    images = wall()[0], np.full((180, 320), 3000, np.uint16)
    desk.usb.cameras.append(device := SoftwareCamera("7", coaxial(COLOUR), 15, lambda: images, d405=True))
    device.right_exposure = 20_000.0
    assert desk.open(depth_size=(320, 180)).read(1).rgb.mean() == pytest.approx(100, rel=0.1)
    assert device.option("exposure") == 20_000


@pytest.mark.parametrize(("mains_hz", "setting_hz"), [(50, 50), (60, 60), (50, None)])
def test_warm_up_flickering_light_gives_bands_only_without_mains_hz(desk, mains_hz, setting_hz):
    device = desk.plug()
    device.mains_hz, device.right_exposure = mains_hz, 140.0
    rgb = desk.open(mains_hz=setting_hz).read(1).rgb
    assert (np.ptp(rgb.mean((1, 2))) > 3) == (setting_hz is None)
    assert rgb.mean() == pytest.approx(100, rel=0.1)


def test_start_options_left_by_another_program_are_reset(desk):
    sensor = desk.plug().depth_sensor
    options = (
        rs.option.emitter_enabled,
        rs.option.emitter_on_off,
        rs.option.laser_power,
        rs.option.visual_preset,
    )
    for option, value in zip(options, (0, 1, 0, 2), strict=True):
        sensor.set_option(option, value)
    desk.open()
    assert [sensor.get_option(option) for option in options] == [1, 0, 150, 1]


def scale_focal_length(lens, scale):
    return lens.model_copy(update={"fx": scale * lens.fx, "fy": scale * lens.fy})


def draw_marker(lens, point_m):
    rgb, depth = wall(0)
    center = (256 * sdk_pixel(lens, point_m)).round().astype(int).tolist()
    return cv2.circle(rgb, center, 4 * 256, (255,) * 3, -1, cv2.LINE_AA, 8), depth


def find_marker(frame):
    moments = cv2.moments(frame.rgb[..., 0])
    return np.array([moments["m10"], moments["m01"]]) / moments["m00"]


def test_same_cameras_thermal_drift_is_resampled_to_the_calibrated_grid(desk):
    def create_calibration(scale):
        pinhole, rig = scale_focal_length(COLOUR, scale).pinhole(1e-4, np.eye(4)), load_settings().rig
        return Calibration(cameras={"left": pinhole}, mount=rig.mount, tool=rig.tool)

    desk.plug(draw=lambda: draw_marker(COLOUR, MARKER_M))
    camera, calibration = desk.open(exposure=200), create_calibration(1 / D455_DRIFT)
    same_cameras(calibration, {"left": camera})
    expected = calibration.cameras["left"].project(MARKER_M[None])[0, :2]
    assert find_marker(camera.read(1)) == pytest.approx(expected, abs=0.25)
    with pytest.raises(RigFault, match="another lens"):
        same_cameras(create_calibration(1.03), {"left": camera})


def test_read_focal_length_drift_while_streaming_keeps_the_grid(desk, monkeypatch):
    device = desk.plug(draw=lambda: draw_marker(COLOUR, MARKER_M))
    camera = desk.open(exposure=200)
    expected, warm_lens = find_marker(camera.read(1)), scale_focal_length(COLOUR, D455_DRIFT)
    # A software device cannot change its intrinsics.
    monkeypatch.setattr(camera_module, "optics_of", lambda _: OPTICS.model_copy(update={"colour": warm_lens}))
    device.draw = lambda: draw_marker(warm_lens, MARKER_M)
    desk.sleep(2.1)
    assert find_marker(camera.read(1)) == pytest.approx(expected, abs=0.25)


def test_a_camera_that_never_sends_is_restarted_and_reset_once(desk):
    desk.plug().stalled = {"colour", "depth"}
    with pytest.raises(RigFault, match="even after a reset"):
        desk.open()
    assert desk.usb.resets == 1
    assert desk.now() < 5 * SETTINGS.start_s


def test_an_absent_slow_busy_or_unfit_camera_is_refused_with_its_remedy(desk):
    desk.plug("1", usb="2.1")
    device = desk.plug("2")
    for serial, changes, cause in (
        ("9", {}, "those that are: 1, 2"),
        ("1", {}, "USB 3 port"),
        ("2", {"fps": 60}, "sizes and the rate"),
    ):
        with pytest.raises(RigFault, match=cause):
            desk.open(serial, **changes)
    first = desk.open("2")
    with pytest.raises(RigFault, match="close other programs"):
        desk.open("2")
    first.close()
    first.close()  # The SDK's second stop raises.
    assert not device.streaming
    assert desk.open("2").read(1).depth.any()


def record(path, frames):
    shades = iter(range(50, 255, 5))
    device = SoftwareCamera("7", OPTICS, 15, lambda: wall(next(shades)))
    recorder = rs.recorder(str(path), device.device)
    for sensor in (sensors := recorder.query_sensors()):
        sensor.open(sensor.profiles[0])
        sensor.start(lambda frame: None)
    for number in range(1, frames + 1):
        device.tick(number / 15)
        WallClock().sleep(0.02)
    for sensor in sensors:
        sensor.stop()
        sensor.close()


def test_a_recording_plays_through_the_same_driver(tmp_path):
    record(path := tmp_path / "é take.db3", 20)
    gc.collect()
    seen = []
    with closing(RealSense(str(path), SETTINGS, WallClock(), Usb())) as camera:
        camera.listen(seen.append)
        camera.start()
        camera.warm_up()
        assert np.median(camera.read(10).depth) == pytest.approx(9000, abs=30)
        with pytest.raises(RigFault, match="has ended"):
            while True:
                camera.read(1.5)
    assert camera.developer.optics.colour.distortion == pytest.approx(COLOUR.distortion)
    assert len(seen) > 10
    assert all(exposure.rgb[0, 0, 0] == 45 + 5 * exposure.number for exposure in seen)
    (damaged := tmp_path / "damaged.db3").write_text("nothing")
    with pytest.raises(BadInput, match=r"cannot play.*damaged"):
        RealSense(str(damaged), SETTINGS, WallClock(), Usb()).start()


@pytest.mark.parametrize(
    ("error", "command"),
    [
        (ModuleNotFoundError(), r'pip install "\.\[robot\]"'),
        (ImportError("libusb-1.0.so.0"), "apt-get install libusb-1.0-0"),
    ],
)
def test_a_missing_library_gives_its_install_command(monkeypatch, error, command):
    def failing(name):
        raise error

    monkeypatch.setattr(extras, "import_module", failing)
    with pytest.raises(BadInput, match=command):
        Usb()
