"""The few numbers from which a network is rebuilt."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import nn

from labapp_recon.defocus.networks.phenn import Phenn
from labapp_recon.defocus.networks.unrolled import Unrolled
from labapp_recon.defocus.networks.unrolled_v1 import UnrolledV1
from labapp_recon.errors import LabError

_DEFAULT_WIDTHS = {"plt-phenn": (32, 48, 64, 96, 128, 128), "unrolled": (48, 64, 96, 128)}
_MAX_LEVELS, _MAX_WIDTH = 8, 512


@dataclass(frozen=True)
class Architecture:
    method: str
    widths: tuple[int, ...]
    end_to_end: bool = False
    preconditioned: bool = False  # every `unrolled`, but for those in files of version 1

    def __post_init__(self) -> None:
        if self.method not in _DEFAULT_WIDTHS:
            raise LabError(f"Unknown kind of network: {self.method!r}.")
        if not (
            0 < len(self.widths) <= _MAX_LEVELS and all(0 < width <= _MAX_WIDTH for width in self.widths)
        ):
            raise LabError(f"A network has at most {_MAX_LEVELS} levels of at most {_MAX_WIDTH} channels.")

    @classmethod
    def default(cls, method: str, end_to_end: bool = False) -> Architecture:
        return cls(method, _DEFAULT_WIDTHS[method], end_to_end, preconditioned=method == "unrolled")

    @classmethod
    def of_unrolled_v1(cls, shapes: Mapping[str, torch.Size]) -> Architecture | None:
        """If these are the weights of one."""
        if "recall.weight" not in shapes:
            return None
        kernels = (shapes.get(f"unet.encode.{level}.first.weight") for level in range(_MAX_LEVELS))
        return cls("unrolled", tuple(kernel[0] for kernel in kernels if kernel))

    def build(self, device: torch.device) -> nn.Module:
        network: nn.Module
        if self.method == "unrolled":
            network = Unrolled(self.widths) if self.preconditioned else UnrolledV1(self.widths)
        else:
            network = Phenn(self.widths, self.end_to_end)
        return network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload,no-any-return]
