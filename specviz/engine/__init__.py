"""The one engine behind Python, the command line and the page: loading, runs, and surviving a failed device."""
