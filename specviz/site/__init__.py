"""A folder for any static host: the lesson page, with a model that runs in the visitor's browser."""
