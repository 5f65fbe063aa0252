"""Other engines for `specviz bench --peers`."""
