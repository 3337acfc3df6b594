"""The C that works out a rule's window features a sample at a time."""
