"""The player: its JavaScript in `static/`, and the exporter that packs it with a trace into a file."""
