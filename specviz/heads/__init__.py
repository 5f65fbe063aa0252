"""The networks that draft, each written once for training and for every backend, and their files."""
