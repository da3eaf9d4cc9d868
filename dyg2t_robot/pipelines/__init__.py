"""What a command orchestrates."""
