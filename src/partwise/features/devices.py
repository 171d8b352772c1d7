"""Where torch computes, and at what precision."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any


def best_device() -> str:
    import torch

    if torch.cuda.is_available():
        return "cuda"
    return "mps" if torch.backends.mps.is_available() else "cpu"


def has_bfloat16(device: str) -> bool:
    """Whether the device multiplies bfloat16 itself. Emulating it is far slower than float32."""
    import torch

    if device == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def is_quick(device: str) -> bool:
    """Whether it is a GPU, or a processor with bfloat16."""
    return device != "cpu" or has_bfloat16(device)


def fastest_precision(device: str) -> AbstractContextManager[Any]:
    import torch

    # Even when disabled, autocast checks that the device supports the type.
    return torch.autocast(device, torch.bfloat16) if has_bfloat16(device) else nullcontext()
