"""Target shapes: reading, checking and comparing them."""
