"""Scripts that measure or record the product. docs/performance.md has their figures."""
