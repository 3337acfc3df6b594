""".bnf text to a checked grammar and its integer tables."""
