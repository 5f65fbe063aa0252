"""Other engines for `specviz bench --peers`. A wheel ships this folder, so its own imports are relative."""
