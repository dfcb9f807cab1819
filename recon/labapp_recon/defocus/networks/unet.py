"""A U-net of pre-activation residual units, the body of every network here."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional


class ResidualUnit(nn.Module):
    """x + twice (norm, ReLU, 3 x 3 convolution). A conditioned unit scales and shifts in place of a norm."""

    def __init__(self, width: int, condition_width: int) -> None:
        super().__init__()
        self.norms = nn.ModuleList(
            nn.Identity() if condition_width else nn.BatchNorm2d(width) for _ in range(2)
        )
        self.first = nn.Conv2d(width, width, 3, padding=1, bias=False)
        self.second = nn.Conv2d(width, width, 3, padding=1, bias=False)
        self.film = nn.Linear(condition_width, 2 * width) if condition_width else None
        nn.init.zeros_(self.second.weight)

    def forward(self, features: Tensor, condition: Tensor | None) -> Tensor:
        inner = self.norms[1](self.first(functional.relu(self.norms[0](features))))
        if self.film is not None:
            scale, shift = self.film(condition)[..., None, None].chunk(2, dim=1)
            inner = torch.addcmul(shift, inner, 1 + scale)
        return features + self.second.forward(functional.relu(inner, inplace=True))


class ResidualUnet(nn.Module):
    """(batch, widths[0], rows, columns) in and out; the sides must be multiples of `side_multiple`."""

    def __init__(self, widths: tuple[int, ...], condition_width: int = 0) -> None:
        super().__init__()
        self.side_multiple = 2 ** (len(widths) - 1)
        self.encode = nn.ModuleList(ResidualUnit(width, condition_width) for width in widths)
        self.decode = nn.ModuleList(ResidualUnit(width, condition_width) for width in widths)
        self.down = nn.ModuleList(nn.Conv2d(fine, coarse, 2, stride=2) for fine, coarse in pairwise(widths))
        self.up = nn.ModuleList(
            nn.ConvTranspose2d(coarse, fine, 2, stride=2) for fine, coarse in pairwise(widths)
        )
        self.merge = nn.ModuleList(nn.Conv2d(2 * width, width, 1) for width in widths[:-1])

    def forward(self, features: Tensor, condition: Tensor | None = None, level: int = 0) -> Tensor:
        features = self.encode[level](features, condition)
        if level < len(self.down):
            coarse = self.forward(self.down[level](features), condition, level + 1)
            features = self.merge[level](torch.cat([features, self.up[level](coarse)], dim=1))
        decoded: Tensor = self.decode[level](features, condition)
        return decoded


def folded(images: Tensor, cell_px: int, side_multiple: int) -> Tensor:
    """Pads (batch, 1, rows, columns) and turns each cell of pixels into channels, laid out channels last."""
    rows, columns = (-side % (cell_px * side_multiple) for side in images.shape[-2:])
    padded = functional.pad(images, (0, columns, 0, rows)) if rows or columns else images
    cells: Tensor = padded[:, 0].unflatten(2, (-1, cell_px)).unflatten(1, (-1, cell_px))
    return cells.transpose(2, 3).flatten(3).permute(0, 3, 1, 2)


def unfolded(cells: Tensor, cell_px: int, shape: tuple[int, int]) -> Tensor:
    """The inverse of `folded`: (batch, rows, columns) in float32."""
    pixels: Tensor = cells.permute(0, 2, 3, 1).unflatten(3, (cell_px, cell_px)).transpose(2, 3)
    return pixels.flatten(3).flatten(1, 2)[:, : shape[0], : shape[1]].float()
