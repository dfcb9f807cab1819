"""Complex matrix products as real ones, which processors do two to four times sooner.

A complex array is handled as its real view, with real and imaginary parts alternating along the last axis.
Inside `mixed_precision` the products run in bfloat16.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

_PAIR_TYPES = {torch.float32: torch.int64, torch.bfloat16: torch.int32}


class _RightFactor:
    def __init__(self, matrix: Tensor, device: torch.device) -> None:
        columns = matrix.T.resolve_conj()
        real_rows, imaginary_rows = (
            torch.stack(parts, -1).flatten(1)
            for parts in ((columns.real, -columns.imag), (columns.imag, columns.real))
        )
        weight = torch.stack([real_rows, imaginary_rows], 1).flatten(0, 1).to(device)
        self._halved = weight.bfloat16()
        # oneDNN uses the widest instructions on any maker's processor, and the default BLAS does not.
        self._weight = (
            weight.to_mkldnn() if device.type == "cpu" and torch.backends.mkldnn.is_available() else weight
        )

    def apply(self, pairs: Tensor) -> Tensor:
        if pairs.dtype == torch.bfloat16:
            return functional.linear(pairs, self._halved)
        return functional.linear(
            pairs.to_mkldnn() if self._weight.is_mkldnn else pairs, self._weight
        ).to_dense()


class SeparableProduct:
    """Multiplies by each of `left` from the left, in turn, and by each of `right` from the right."""

    def __init__(self, left: Sequence[Tensor], right: Sequence[Tensor], device: torch.device) -> None:
        self._left = [_RightFactor(factor.T, device) for factor in left]
        self._right = [_RightFactor(factor, device) for factor in right]

    def __call__(self, array: Tensor) -> Tensor:
        pairs = torch.view_as_real(array.resolve_conj().contiguous()).flatten(-2)
        pairs = pairs.bfloat16() if torch.is_autocast_enabled(array.device.type) else pairs
        # The left factors act while the array is at its narrowest.
        pairs = _transposed(self._right[0].apply(pairs))
        for factor in self._left:
            pairs = factor.apply(pairs)
        pairs = _transposed(pairs)
        for factor in self._right[1:]:
            pairs = factor.apply(pairs)
        return pairs.float().view(torch.complex64)


def _transposed(pairs: Tensor) -> Tensor:
    return (
        pairs.view(_PAIR_TYPES[pairs.dtype]).mT.clone(memory_format=torch.contiguous_format).view(pairs.dtype)
    )
