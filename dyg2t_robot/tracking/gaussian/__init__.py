"""Tracking of Gaussians that no chain or mesh drives."""
