"""Recordings and track files on disk."""
