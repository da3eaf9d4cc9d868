"""Points with fixed identities, carried from frame to frame."""
