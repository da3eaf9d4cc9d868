"""Tests whether a cloud in the world frame rests on the table, which is the plane z = 0."""

import numpy as np
from scipy.ndimage import binary_closing, distance_transform_edt

from dyg2t_robot.goals.tidying import VOXEL_M
from hardware.settings import Points

_HEIGHT_TOLERANCE_M, _ROUNDING_M = 0.02, 0.0003
_MAX_TABLE_UNEVENNESS_M = 0.03
_CELL_M = 0.005
_MIN_SOLID_WIDTH_M = 0.05  # more than the thickest rope
# A camera above a sphere sees less than its upper half, so the hidden part may be the larger.
_MAX_HIDDEN_RATIO = 2.0
_MAX_UNDERSIDE_FRACTION = 0.25


def find_height_fault(points_m: Points, table_m: Points | None = None) -> str | None:
    """Return why the cloud is not on the table, or None. `table_m` is the table that its scan included."""
    low_m, median_m, high_m = np.percentile(points_m[:, 2], [2, 50, 98])
    if table_m is not None:
        table_low_m, table_z_m, table_high_m = np.percentile(table_m[:, 2], [2, 50, 98])
        if table_high_m - table_low_m > _MAX_TABLE_UNEVENNESS_M:
            return "includes a table that is not horizontal"
        if abs(table_z_m) > _HEIGHT_TOLERANCE_M:
            return f"includes a table at z = {1000 * table_z_m:.0f} mm, not at z = 0"
        if median_m < table_z_m:
            return "lies under its table"
    # Cloth is so thin that it lies under the table by less than a scan's noise.
    if (
        low_m < -_HEIGHT_TOLERANCE_M
        or median_m < -VOXEL_M
        or (high_m < _ROUNDING_M and median_m < -_ROUNDING_M)
    ):
        return f"lies under the table, down to z = {1000 * low_m:.0f} mm"
    if table_m is None and low_m > 2 * _HEIGHT_TOLERANCE_M and not _hides_its_base(points_m, low_m, high_m):
        return f"floats {1000 * low_m:.0f} mm above the table"
    return None


def _hides_its_base(points_m: Points, low_m: float, high_m: float) -> bool:
    """Whether the cloud is the upper side of a solid that is large enough to reach down to the table."""
    # Measured along the least principal axis, so that a tilted sheet does not count as tall.
    normal = np.linalg.eigh(np.cov(points_m.T))[1][:, 0]
    thickness_m = np.ptp(np.percentile(points_m @ normal, [2, 98]))
    if low_m > _MAX_HIDDEN_RATIO * min(2 * thickness_m, high_m - low_m):
        return False
    cells = tuple(((points_m[:, :2] - points_m[:, :2].min(0)) / _CELL_M).astype(int).T + 2)
    footprint = np.zeros(np.max(cells, axis=1) + 3, bool)
    footprint[cells] = True
    inset_m = _CELL_M * (distance_transform_edt(binary_closing(footprint, np.ones((3, 3))))[cells] - 0.5)
    if 2 * inset_m.max() < max(_MIN_SOLID_WIDTH_M, low_m):
        return False
    # Low points in the middle of the footprint are an underside, which shows that the solid ends there.
    central_z_m = points_m[inset_m > inset_m.max() / 2, 2]
    return bool(np.mean(central_z_m < low_m + (high_m - low_m) / 4) < _MAX_UNDERSIDE_FRACTION)
