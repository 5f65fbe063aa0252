"""Choosing the device and the precision."""

from collections.abc import Callable

import torch

from specviz.errors import SpecvizError
from specviz.system import machine

DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}
_ROOM = 1.25  # a model "fits" if this many times its weights do


def choose_device(name: str | torch.device | None) -> torch.device:
    """CUDA, else Apple's MPS, else the CPU."""
    available: dict[str, Callable[[], bool]] = {
        "cuda": torch.cuda.is_available,
        "mps": torch.backends.mps.is_available,
        "cpu": lambda: True,
    }
    if name is None or name == "auto":
        return torch.device(next(kind for kind, check in available.items() if check()))
    try:
        device = torch.device(name)
        present = available[device.type]()
    except (RuntimeError, TypeError, KeyError):
        raise SpecvizError(f"Unknown device {name!r}; use cpu, cuda, cuda:N or mps.") from None
    if not present:
        raise SpecvizError(f"This machine has no {device.type} device that torch can use; leave the device out.")
    return device


def parse_dtype(name: str | torch.dtype | None) -> torch.dtype | None:
    if name is None or name == "auto":
        return None
    try:
        return DTYPES[dtype_name(name)]
    except KeyError:
        raise SpecvizError(f"Unknown dtype {name!r}; use float32, bfloat16 or float16.") from None


def dtype_name(dtype: str | torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def widest_that_fits(device: torch.device, num_parameters: int, half_above: float, exact_bytes: int = 4) -> torch.dtype:
    """float32 wherever possible, since only there is the output exactly plain decoding's.

    `exact_bytes` is what a weight takes beside float32 activations, where split products are to be had.
    """
    if device.type == "cpu":
        return torch.float32
    free = torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else torch.mps.recommended_max_memory()
    if (exact_bytes if has_bfloat16(device) else 4) * num_parameters * _ROOM <= free and num_parameters <= half_above:
        return torch.float32
    return torch.bfloat16 if device.type == "cuda" and torch.cuda.is_bf16_supported() else torch.float16


def has_bfloat16(device: torch.device) -> bool:
    """Whether it is a CUDA GPU that multiplies bfloat16 in hardware."""
    return device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, torch.OutOfMemoryError) or "out of memory" in str(error).lower()


def responds(device: torch.device) -> bool:
    """Whether the device still works. After most CUDA errors, every call fails until the process ends."""
    try:
        return bool(torch.ones(1, device=device).add(1).item() == 2)
    except (RuntimeError, AssertionError) as error:
        return is_out_of_memory(error)


def limit_threads() -> None:
    torch.set_num_threads(min(torch.get_num_threads(), machine.cpu_share()))


def describe(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    if device.type == "mps":
        return "Apple GPU"
    threads = torch.get_num_threads()
    return f"{machine.cpu_name()}, {threads} CPU core{'s' * (threads > 1)}"
