"""The trace, which records a run for every view, and reading a stored one. Imports no torch."""
