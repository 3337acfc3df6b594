"""The statistics that the methods share: losses, splits, descent and the choice of size."""
