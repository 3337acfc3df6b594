"""From a grammar to genomes, and from genomes back to rules."""
