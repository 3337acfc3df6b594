"""The default method: a weighted sum of evolved terms for each class. See docs/methods.md."""
