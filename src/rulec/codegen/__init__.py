"""Rules and grammars to C text."""
