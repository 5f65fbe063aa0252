"""Training a model from scratch to predict several tokens, as in Gloeckle et al. (2024, arXiv 2404.19737)."""
