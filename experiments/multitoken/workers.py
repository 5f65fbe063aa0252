"""Running a study's trials side by side. Models this small gain more from a trial on each core than from threads."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import torch

from specviz.system import machine


def pool() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(machine.cpu_share(), multiprocessing.get_context("spawn"), _prepare)


def _prepare() -> None:
    torch.set_num_threads(1)
    machine.keep_freed_memory()
