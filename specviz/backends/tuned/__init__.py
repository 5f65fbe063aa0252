"""The tuned CPU backend: a matrix tile, the kernels built on it, and a model and a head's ops built on those."""
