"""A rule in 32-bit integers."""
