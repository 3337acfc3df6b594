"""The genetic operators, and one module or package per method."""
