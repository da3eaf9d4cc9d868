"""What can go wrong at the rig."""


class BadInput(Exception):
    """A file, flag or setting cannot be used. Nothing has moved."""


class RigFault(Exception):
    """A device failed or the cell is unsafe. The arm has been told to stop."""


class MotionRefused(RigFault):
    """The guard would not run a move. Nothing of it was sent."""


class SceneRefused(MotionRefused):
    """The picture of the scene allows no move at all."""
