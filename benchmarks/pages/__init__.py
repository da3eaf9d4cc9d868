"""Each module turns stored results into the tables and plots of one part of the docs."""
