"""A rule as loops over one constant table, in narrow integers."""
