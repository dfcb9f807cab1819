"""PhENN: a residual U-net from the approximant, or from the raw frame, to the phase."""

from torch import nn
from torch.nn import functional

from labapp_recon.defocus.approximant import first_iterate
from labapp_recon.defocus.networks.output import Output
from labapp_recon.defocus.networks.unet import ResidualUnet, folded, unfolded
from labapp_recon.defocus.problem import Observation, Problem
from labapp_recon.precision import mixed_precision

_CELL_PX = 2  # wider cells would be quicker, but could print a grid of their own at the loss's period of 4
_APPROXIMANT_SCALE_RAD = 0.3


class Phenn(nn.Module):
    def __init__(self, widths: tuple[int, ...], end_to_end: bool) -> None:
        super().__init__()
        self.end_to_end = end_to_end
        self.stem = nn.Conv2d(_CELL_PX**2, widths[0], 3, padding=1)
        self.unet = ResidualUnet(widths)
        self.head = nn.Conv2d(widths[0], _CELL_PX**2, 3, padding=1)
        nn.init.normal_(self.head.weight, std=1e-3)

    def forward(self, problem: Problem, observation: Observation) -> Output:
        """The one raw estimate, (frames, rows, columns), which a polynomial turns into radians."""
        shape = problem.geometry.object_shape
        if self.end_to_end:
            image = functional.interpolate(observation.intensity[:, None] - 1, shape, mode="area")
        else:
            image = first_iterate(problem, observation).angle()[:, None] / _APPROXIMANT_SCALE_RAD
        with mixed_precision(image.device):
            cells = self.head(self.unet(self.stem(folded(image, _CELL_PX, self.unet.side_multiple))))
        return Output([(unfolded(cells, _CELL_PX, shape) + 1) * (problem.modulation.phase_range_rad / 2)])
