"""A model's rule as files of C, checked against Python before they are written."""
