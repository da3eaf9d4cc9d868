"""Other projects' recordings, read into ours."""
