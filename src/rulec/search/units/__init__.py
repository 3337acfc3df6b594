"""Layers of units made of <linear>, beside plain terms, for the most accuracy in a budget."""
