"""What a window feature means: whole-number arithmetic that Python and C do alike."""
