"""Grammatical evolution of a whole rule, which stays a sentence of the user's grammar."""
