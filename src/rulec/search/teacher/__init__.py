"""A large model for a small rule to learn from."""
