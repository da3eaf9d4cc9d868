"""Draws the ChArUco board, and finds it in pictures.

The board's frame has its origin at the centre of the printed face, x to the right, y up and z out of it.
"""

from io import BytesIO
from itertools import product

import cv2
import numpy as np
from jaxtyping import Float, Int, UInt8
from scipy.spatial.distance import pdist

from calibration.row_count import count_visible_rows
from calibration.settings import Board
from hardware.errors import BadInput
from hardware.extras import library
from hardware.settings import Points

Grey = UInt8[np.ndarray, "height width"]
# Which inner corners are seen, and where.
Corners = tuple[Int[np.ndarray, " corners"], Float[np.ndarray, "corners 2"]]

MARGIN_M = 0.007
_MIN_CORNERS = 6
_MIN_MARKERS = 4
_MAX_COLUMNS = 16
_SMALL_PIXELS = 1000  # A narrower picture is doubled, or its markers' cells would be too small to read.
_PRINT_PIXELS = 480
_WINDOW_SHARE = 0.2  # of a square


def corners_m(board: Board) -> Points:
    x, y = np.meshgrid(np.arange(1, board.columns), np.arange(1, board.rows))
    grid = np.stack([x - board.columns / 2, board.rows / 2 - y, 0 * x], -1)
    return board.square_m * grid.reshape(-1, 3)


def half_size_m(board: Board) -> Float[np.ndarray, "2"]:
    return board.square_m * np.array([board.columns, board.rows]) / 2


def drawing(board: Board, square_pixels: int, legacy: bool = False) -> Grey:
    """The board with its white margin."""
    pattern = _charuco(board, legacy).generateImage(
        (board.columns * square_pixels, board.rows * square_pixels)
    )
    return np.pad(pattern, round(MARGIN_M / board.square_m * square_pixels), constant_values=255)


def pdf(board: Board) -> bytes:
    """One page, as large as the board."""
    page, file = library("PIL.Image").fromarray(drawing(board, _PRINT_PIXELS) > 127), BytesIO()
    page.save(file, "PDF", resolution=_PRINT_PIXELS / board.square_m * 0.0254)
    return file.getvalue()


def _charuco(board: Board, legacy: bool) -> cv2.aruco.CharucoBoard:
    dictionary = cv2.aruco.getPredefinedDictionary(getattr(cv2.aruco, board.dictionary))
    # The dictionary of 1,000 begins with the smaller ones, and also decodes rows beyond `board.rows`.
    largest = getattr(cv2.aruco, board.dictionary.rpartition("_")[0] + "_1000")
    dictionary.bytesList = cv2.aruco.getPredefinedDictionary(largest).bytesList
    charuco = cv2.aruco.CharucoBoard((board.columns, board.rows), board.square_m, board.marker_m, dictionary)
    charuco.setLegacyPattern(legacy)
    return charuco


class BoardFinder:
    """Tries the board as printed, inverted and in the legacy layout, until one of them shows."""

    def __init__(self, board: Board) -> None:
        self._board, self._visible_row_count = board, 0
        layouts = (False, True) if board.rows % 2 == 0 else (False,)
        self._variants = [
            (cv2.aruco.CharucoDetector(_charuco(board, legacy)), inverted, legacy)
            for inverted, legacy in product((False, True), layouts)
        ]

    def find(self, grey: Grey) -> Corners | None:
        zoom = 2 if grey.shape[1] < _SMALL_PIXELS else 1
        grey = cv2.resize(grey, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC)
        for detector, inverted, legacy in self._variants:
            pixels, ids, markers_px, marker_ids = detector.detectBoard(255 - grey if inverted else grey)
            if ids is not None and len(ids) >= _MIN_CORNERS and self._spans_a_plane(ids.ravel()):
                self._variants = [(detector, inverted, legacy)]
                ids, pixels = ids.ravel(), pixels.reshape(-1, 2)
                centers_px = np.reshape(markers_px, (-1, 4, 2)).mean(1)
                row_count = count_visible_rows(
                    self._board.columns, legacy, ids, pixels, marker_ids.ravel(), centers_px
                )
                self._visible_row_count = max(self._visible_row_count, row_count)
                return ids, (self._sharpened(grey, pixels) + 0.5) / zoom - 0.5
        return None

    def require_row_count(self) -> None:
        """Raise BadInput unless the boards found so far show exactly `board.rows` rows."""
        visible_count, expected_count = self._visible_row_count, self._board.rows
        if visible_count != expected_count:
            alternative = ", or add a photo that shows the last row" if visible_count < expected_count else ""
            raise BadInput(
                f"the photos show a board of {visible_count} rows, not the configured {expected_count}, "
                f"which would shift the world origin; set board.rows: {visible_count}{alternative}"
            )

    @staticmethod
    def _sharpened(grey: Grey, pixels: np.ndarray) -> Float[np.ndarray, "corners 2"]:
        """On a slanted board OpenCV's own window is so small that a corner can slide along an edge."""
        half = max(int(_WINDOW_SHARE * pdist(pixels).min()), 2)
        steps = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 30, 0.01)
        return cv2.cornerSubPix(grey, pixels.copy(), (half, half), (-1, -1), steps).astype(float)

    def _spans_a_plane(self, ids: np.ndarray) -> bool:
        """With all corners but one in a line, that one alone would set the tilt."""
        rows, columns = np.divmod(ids, self._board.columns - 1)
        return bool(max(np.bincount(rows).max(), np.bincount(columns).max()) < len(ids) - 1)


def why_not_found(board: Board, grey: Grey) -> str:
    """Names the settings that would make the board show in this picture, if there are any."""
    # A dictionary of 1,000 begins with the smaller ones of its kind.
    markers = {name: _marker_ids(name, grey) for name in (f"DICT_{n}X{n}_1000" for n in range(4, 8))}
    dictionary = max(markers, key=lambda name: len(markers[name]))
    if len(ids := markers[dictionary]) < _MIN_MARKERS:
        return "no markers show; check board.dictionary, the light, and that the board faces the camera"
    corners = {}
    for columns in range(3, _MAX_COLUMNS + 1):
        rows = max(-(-2 * (max(ids) + 1) // columns), 3)  # the fewest that hold every marker seen
        other = board.model_copy(update={"columns": columns, "rows": rows, "dictionary": dictionary})
        if found := BoardFinder(other).find(grey):
            corners[columns, rows] = len(found[0])
    if not corners:
        return f"markers of {dictionary} show, but no board; check board.columns and board.rows"
    columns, rows = max(corners, key=corners.__getitem__)
    return (
        f"a board shows with board.columns: {columns}, board.rows: {rows} and board.dictionary: {dictionary}"
        "; set those, and measure board.square_m and board.marker_m"
    )


def _marker_ids(dictionary: str, grey: Grey) -> list[int]:
    detector = cv2.aruco.ArucoDetector(cv2.aruco.getPredefinedDictionary(getattr(cv2.aruco, dictionary)))
    found = (detector.detectMarkers(image)[1] for image in (grey, 255 - grey))
    return max(([] if ids is None else [int(each) for each in ids.flat] for ids in found), key=len)
