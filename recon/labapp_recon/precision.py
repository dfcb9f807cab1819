"""Where to compute, and where bfloat16 pays."""

from functools import cache

import torch


def compute_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def device_name() -> str:
    """What reconstructions and training run on."""
    return f"CUDA ({torch.cuda.get_device_name()})" if torch.cuda.is_available() else "CPU"


@cache
def _has_fast_bfloat16(device_type: str) -> bool:
    if device_type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    # Emulated bfloat16 is slower than float32, so only the real instructions count.
    return bool(torch.cpu._is_avx512_bf16_supported() and torch.ops.mkldnn._is_mkldnn_bf16_supported())


def mixed_precision(device: torch.device, allowed: bool = True) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=allowed and _has_fast_bfloat16(device.type))
