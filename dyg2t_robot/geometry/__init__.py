"""Point clouds, curves and rotations."""
