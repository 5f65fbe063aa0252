"""The static backend: fixed shapes and a preallocated cache, so that on CUDA a pass is one replayed graph."""
