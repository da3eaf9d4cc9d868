"""How far the tool has come along a move, from the guard's polls."""

from typing import Any, Self

import numpy as np

from hardware.protocols import ArmState
from hardware.sweep import Move, legs_of

# Index of the first leg that follows the move's own path; the earlier ones approach its start.
_FIRST_PATH_LEG = 3
_MAX_AT_REST_M = 0.0005


class MoveProgress:
    """`state` is the last that the arm reported. `may_have_moved` is false once it is known not to have."""

    def __init__(self, move: Move, state: ArmState) -> None:
        self.move, self.state, self.was_polled = move, state, False
        self.has_final_frame = False  # whether the cameras delivered a frame after an early stop
        self._legs, self._leg_index = legs_of(move), 0
        self.may_have_moved, self._is_steered = True, False

    @classmethod
    def from_steps(cls, visited_m: Move, state: ArmState) -> Self:
        """Return the progress of a teleoperated stroke, whose path is known only as far as the tip."""
        progress = cls(np.vstack([visited_m, state.tip_m]), state)
        progress._leg_index, progress.was_polled = progress._legs.index("stroke"), True
        progress._is_steered = True
        return progress

    def update(self, leg: str, state: ArmState) -> None:
        self.state, self.was_polled = state, True
        if leg == self._legs[self._leg_index] and not state.moving:
            self._leg_index = min(self._leg_index + 1, len(self._legs) - 1)

    def set_final_state(self, state: ArmState) -> None:
        """`state` is read after the stop."""
        displacement_m = float(np.linalg.norm(state.tip_m - self.state.tip_m))
        self.state, self.may_have_moved = state, self.was_polled or displacement_m > _MAX_AT_REST_M
        if self._is_steered:
            self.move[-1] = state.tip_m

    def describe(self) -> dict[str, Any]:
        """Return the `progress` entry of move.json and result.json."""
        lengths_m = np.linalg.norm(np.diff(self.move, axis=0), axis=1)
        segment_index = self._leg_index - _FIRST_PATH_LEG
        travel_m = lengths_m[: max(segment_index, 0)].sum()
        if 0 <= segment_index < len(lengths_m):
            travel_m += np.linalg.norm(self.state.tip_m - self.move[segment_index])
        return {
            "leg": self._legs[self._leg_index],
            "travel_mm": 1000 * float(travel_m),
            "length_mm": 1000 * float(lengths_m.sum()),
            "tip_m": self.state.tip_m.tolist(),
            "grasping": bool(self.state.grasping),
        }


def format_progress(progress: dict[str, Any]) -> str:
    """`progress` is a result of `MoveProgress.describe`."""
    return (
        f"ended early in its {progress['leg']} leg, "
        f"after {progress['travel_mm']:.0f} of {progress['length_mm']:.0f} mm"
    )
