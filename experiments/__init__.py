"""Studies that the docs and the page's Training tab report."""
