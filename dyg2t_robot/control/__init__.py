"""The loops that move the arm."""
