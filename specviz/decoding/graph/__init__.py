"""`round.py` again, with no host inside it, so that on CUDA a whole round is one replayed graph.

`beam` drafts, `round` verifies and keeps, and `speculation` is the host's side. It serves the static backend with
chained heads, greedy and `coupled`.
"""
