"""Counts the printed board's rows from the markers around its detected corners.

Markers are numbered row by row, so a wrong `board.columns` gives no detection. A wrong `board.rows` gives
a consistent one, whose center, and so the world origin, is off by half a square per row.
"""

import cv2
import numpy as np
from jaxtyping import Float, Int

_MAX_OFFSET_SQUARES = 0.4


def count_visible_rows(
    column_count: int,
    legacy: bool,
    corner_ids: Int[np.ndarray, " corners"],
    corners_px: Float[np.ndarray, "corners 2"],
    marker_ids: Int[np.ndarray, " markers"],
    marker_centers_px: Float[np.ndarray, "markers 2"],
) -> int:
    """Return the number of rows down to the last one with a marker, which may lie beyond `board.rows`.

    A marker counts only at the position that its id implies, which rejects false detections.
    """
    corner_rows, corner_columns = np.divmod(corner_ids, column_count - 1)
    corners_xy = np.column_stack([corner_columns, corner_rows]) + 1.0
    # Markers fill the white squares. Each pair of rows holds `column_count` of them.
    cells = [(x, y) for y in range(2) for x in range(column_count) if (x + y + legacy) % 2]
    pair_indices, cell_indices = np.divmod(marker_ids, column_count)
    markers_xy = np.array(cells)[cell_indices] + np.outer(pair_indices, [0, 2]) + 0.5
    accepted = np.zeros(len(marker_ids), bool)
    while True:  # Refitting on the accepted markers keeps each extrapolation short.
        homography, _ = cv2.findHomography(
            np.vstack([corners_px, marker_centers_px[accepted]]),
            np.vstack([corners_xy, markers_xy[accepted]]),
        )
        if homography is None:
            break
        measured_xy = cv2.perspectiveTransform(marker_centers_px[None], homography)[0]
        matches = np.linalg.norm(measured_xy - markers_xy, axis=1) < _MAX_OFFSET_SQUARES
        if not (matches & ~accepted).any():
            break
        accepted |= matches
    return int(max(corners_xy[:, 1].max(), markers_xy[accepted, 1].max(initial=0))) + 1
