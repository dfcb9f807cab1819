"""The speed baseline: PLT-PhENN as published, written plainly. Only time counts: its weights are random."""

import subprocess
import sys
from functools import partial

import h5py
import numpy as np
import torch
from torch import nn
from torch.nn import functional

from tests.benchmarks.timing import as_installed, seconds_per_step

WIDTHS = (16, 32, 64, 96, 128, 128)


class Unit(nn.Module):
    def __init__(self, inputs, width):
        super().__init__()
        self.body = nn.Sequential(
            *(nn.BatchNorm2d(inputs), nn.ReLU(), nn.Conv2d(inputs, width, 3, padding=1)),
            *(nn.BatchNorm2d(width), nn.ReLU(), nn.Conv2d(width, width, 3, padding=1)),
        )
        self.shortcut = nn.Identity() if inputs == width else nn.Conv2d(inputs, width, 1)

    def forward(self, features):
        return self.shortcut(features) + self.body(features)


class Level(nn.Module):
    """Eight 3 x 3 convolutions, or four at the bottom."""

    def __init__(self, inputs, widths):
        super().__init__()
        self.down = nn.Sequential(Unit(inputs, widths[0]), Unit(widths[0], widths[0]))
        self.inner = Level(widths[0], widths[1:]) if widths[1:] else None
        if self.inner:
            self.enlarge = nn.ConvTranspose2d(widths[1], widths[0], 2, stride=2)
            self.up = nn.Sequential(Unit(2 * widths[0], widths[0]), Unit(widths[0], widths[0]))

    def forward(self, features):
        features = self.down(features)
        if self.inner is None:
            return features
        return self.up(torch.cat([features, self.enlarge(self.inner(features[..., ::2, ::2]))], 1))


@torch.no_grad()
def published_pipeline(dataset, output, progress):
    network = nn.Sequential(Level(1, WIDTHS), nn.Conv2d(WIDTHS[0], 1, 1)).eval()
    frequency = torch.fft.fftfreq(2048, 8e-6)
    backwards = torch.exp(1j * torch.pi * 632.8e-9 * 0.4 * (frequency[:, None] ** 2 + frequency**2))
    beam_phase = torch.ones(1002, 1004, dtype=torch.complex64)
    with h5py.File(dataset) as source, h5py.File(output, "w") as result:
        frames = source["entry/data/frames"]
        phases = result.create_dataset("phase", (len(frames), 256, 256), np.float32)
        for index, frame in enumerate(frames):
            progress("Reconstructing", index, len(frames))
            field = torch.from_numpy(frame.astype(np.float32)).sub(100).clamp_min(0).sqrt() * beam_phase
            field = torch.fft.ifft2(torch.fft.fft2(field, s=(2048, 2048)) * backwards)
            approximant = functional.interpolate(field[250:751, 251:752].angle()[None, None], (256, 256))
            phases[index] = network(approximant)[0, 0].numpy()
        progress("Reconstructing", len(frames), len(frames))


def published_seconds(dataset, output):
    """For each frame, in a process of its own, where torch's threads are as torch sets them."""
    command = [sys.executable, "-m", __name__, dataset, output]
    return float(subprocess.run(command, env=as_installed(), capture_output=True, check=True).stdout)


if __name__ == "__main__":
    print(
        min(seconds_per_step(partial(published_pipeline, *sys.argv[1:]), "Reconstructing") for _ in range(2))
    )
