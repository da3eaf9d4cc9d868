"""Cloth and toy tracking on a triangle mesh."""
