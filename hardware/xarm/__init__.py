"""The driver of the xArm 5, 6 and 7."""
