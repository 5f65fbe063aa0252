"""Experiments on the engine: the benchmark and its peers, the sweep, and the lossless check."""
