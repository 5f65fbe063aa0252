"""Ways to guess the next tokens, one to a file: see `base`. The page's server imports these, so none imports torch."""
