import cv2
import numpy as np
import pytest

from calibration.board import drawing
from dyg2t_robot.episodes.photos import Index, PhotoCamera, Photos
from dyg2t_robot.errors import BadInput

SQUARE_PX = 40
CAMERA = PhotoCamera(width=500, height=600, fx=500, fy=500, cx=250, cy=300)


@pytest.fixture
def create_board(settings):
    return lambda columns, rows: settings.rig.board.model_copy(update={"columns": columns, "rows": rows})


def render_board(board, legacy=False):
    homography = np.array([[1.0, 0.05, 20], [0.02, 1.0, 20], [1e-4, 2e-4, 1]])
    size_px = CAMERA.width, CAMERA.height
    return cv2.warpPerspective(drawing(board, SQUARE_PX, legacy), homography, size_px, borderValue=255)


def read_views(directory, images, board):
    for index, image in enumerate(images):
        cv2.imwrite(str(directory / f"top_{index:02d}.png"), image)
    return Photos(directory, Index(cameras={"top": CAMERA})).views(board)


@pytest.mark.parametrize(
    ("printed", "configured", "legacy"),
    [
        ((6, 6), (6, 4), False),
        ((6, 4), (6, 6), False),
        ((7, 5), (7, 4), False),
        ((7, 4), (7, 5), False),
        ((5, 6), (5, 4), True),
        ((6, 4), (6, 5), True),
        ((7, 5), (6, 5), False),
        ((6, 4), (4, 6), False),
    ],
)
def test_views_wrong_layout_names_printed_layout(create_board, tmp_path, printed, configured, legacy):
    with pytest.raises(BadInput, match=rf"board\.rows: {printed[1]}\b") as raised:
        read_views(tmp_path, [render_board(create_board(*printed), legacy)], create_board(*configured))
    if printed[0] != configured[0]:
        assert f"board.columns: {printed[0]}," in str(raised.value)


def test_views_rows_beyond_configured_dictionary_are_counted(create_board, tmp_path):
    printed = create_board(10, 12).model_copy(update={"dictionary": "DICT_4X4_100"})
    with pytest.raises(BadInput, match=r"board\.rows: 12"):
        read_views(tmp_path, [render_board(printed)], create_board(10, 10))


def test_views_last_rows_occluded_in_some_photos_accepts_board(create_board, tmp_path):
    complete = render_board(board := create_board(6, 6))
    occluded = complete.copy()
    occluded[185:] = 255
    views = read_views(tmp_path, [occluded, complete, occluded], board)
    assert [len(view.sightings["top"].ids) < 25 for view in views] == [True, False, True]


def test_views_unrelated_marker_in_scene_accepts_board(create_board, tmp_path):
    image = render_board(board := create_board(6, 4))
    dictionary = cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_50)
    image[400:436, 400:436] = dictionary.generateImageMarker(17, 36)
    (view,) = read_views(tmp_path, [image], board)
    assert len(view.sightings["top"].ids) == 15
