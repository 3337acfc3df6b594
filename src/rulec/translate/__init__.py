"""A rule in other languages: Python, SQL and LaTeX."""
