"""Scripts that measure or record the product. docs/developing.md lists them."""
