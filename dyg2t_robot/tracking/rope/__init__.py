"""Rope tracking: initialization, registration and refinement of a chain of control nodes."""
