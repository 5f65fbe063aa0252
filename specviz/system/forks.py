"""The threads of OpenMP and CUDA do not survive a fork. A child that computes on them is killed, or hangs."""

import os
from functools import cache

from specviz.errors import SpecvizError


@cache
def _first_to_compute() -> int:
    return os.getpid()


def check() -> None:
    if _first_to_compute() != os.getpid():
        raise SpecvizError(
            "This process was forked after a model was loaded, so it cannot compute; "
            'use threads, or multiprocessing.get_context("spawn") and load the model in each process.'
        )
