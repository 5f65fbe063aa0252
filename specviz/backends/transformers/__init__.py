"""The transformers backend: any architecture, through transformers' own forward pass."""
