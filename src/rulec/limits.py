"""Input past these is refused at once. docs/cli.md lists them."""

MAX_COLUMNS = 10_000
MAX_CLASSES = 100
MAX_CATEGORIES = 200
MAX_SOURCE_CHARACTERS = 1_000_000
MAX_PRODUCTIONS = 60_000  # So that a 16-bit codon can reach every alternative.
MAX_VARIABLES = 63
MAX_DEPTH = 120
MAX_NODES = 20_000
MAX_WINDOW = 65_536  # So that the sums behind a deviation fit 64 bits.
MAX_HOP = 1_000_000
MAX_FEATURE_NODES = 200
MAX_CODONS = 4096
MAX_MODEL_BYTES = 100_000_000
