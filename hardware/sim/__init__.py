"""A MuJoCo cell that needs no display or GL."""
