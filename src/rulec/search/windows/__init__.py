"""Evolves a log's window features together with the sum that reads them."""
