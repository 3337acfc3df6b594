"""Compile, cache and call C."""
