"""From a hub id or a folder to a checked model on a device. `setup` is the way in."""
