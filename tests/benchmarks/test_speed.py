"""Ratios to the published pipeline, to peers and to bare libraries, each measured in one run."""

import subprocess
import sys
from contextlib import closing
from functools import partial

import h5py
import numpy as np
import pytest
import torch

import labapp
from labapp.modalities.defocus import Defocus
from labapp.storage.nexus import Origin
from labapp.storage.recorder import Capture, DatasetPlan, Recorder, create_dataset
from labapp_recon.defocus.optics import Optics
from labapp_recon.geometry import STANDARD_GEOMETRY, plane_wave_geometry
from labapp_recon.hologram.planes import Planes
from labapp_recon.hologram.propagation import Propagator
from labapp_recon.modulation import Modulation
from labapp_recon.progress import silent
from tests.benchmarks.published import published_seconds
from tests.benchmarks.timing import command_seconds, seconds, seconds_per_step
from tests.support import run_labapp

pytestmark = pytest.mark.benchmark


@pytest.mark.parametrize(
    ("photons", "frames", "options", "least_ratio"),
    [
        (1.1, 200, ["--method", "approximant"], 8),
        (1.1, 200, ["--method", "plt-phenn"], 8),
        (1.1, 160, [], 4),
        (1.1, 32, ["--best"], 0.4),
        (100, 64, [], 1.5),
    ],
    ids=["approximant", "plt-phenn", "default", "best", "bright"],
)
def test_reconstruction_against_the_published_pipeline(tmp_path, photons, frames, options, least_ratio):
    """Through the installed command. A short run's time is taken off, and with it the start-up."""
    short, long = (
        labapp.acquire(tmp_path / f"{count}.h5", photons=photons, count=4, repeats=count // 4, seed=0)
        for count in (16, 16 + frames)
    )
    output = tmp_path / "result.h5"

    def command_s(run):
        return command_seconds("reconstruct", run, *options, "-o", output)

    frame_s = (command_s(long) - min(command_s(short) for _ in range(2))) / frames
    published_s = published_seconds(short, output)
    print(
        f"\npublished {1 / published_s:.1f}, ours {1 / frame_s:.1f} frames/s: {published_s / frame_s:.2f} x",
        end="",
    )
    assert published_s / frame_s >= least_ratio


def peers(field, pitch_m, distance_m):
    """Each peer's propagation of a field on its own grid, unpadded."""
    torchoptics, pyholoscope = pytest.importorskip("torchoptics"), pytest.importorskip("pyholoscope")
    propagator = pyholoscope.propagator(field.shape, 632.8e-9, pitch_m, -distance_m, precision="single")
    torchoptics.set_default_dtype(torch.float32)
    wave = torchoptics.Field(torch.from_numpy(field), wavelength=632.8e-9, spacing=pitch_m)
    return {
        "pyholoscope": lambda: pyholoscope.refocus(field, propagator),
        "torchoptics": lambda: wave.propagate_to_z(
            distance_m, propagation_method="ASM_FRESNEL", asm_pad=0
        ).data.numpy(),
    }


def report_against(rivals, ours):
    ours_s, times_s = seconds(ours, 15), {name: seconds(work, 5) for name, work in rivals.items()}
    print(
        f"\nlabapp {ours_s * 1e3:.1f} ms",
        *(f"{name} {time_s * 1e3:.1f} ms" for name, time_s in times_s.items()),
        sep=", ",
    )
    return min(times_s.values()) / ours_s


@pytest.mark.filterwarnings("ignore")
def test_propagating_the_standard_bench(test_data):
    """The peers get the field ready made at the camera's pitch, on the least grid that is within 0.5 %."""
    with np.load(test_data / "reference/standard-bench.npz") as file:
        reference = dict(file)
    optics = Optics(STANDARD_GEOMETRY)
    transmittance = np.exp(1j * np.pi * reference["object"] / 255).astype(np.complex64)
    radius_px = np.hypot(*(np.indices((512, 512)) - 255.5))
    at_slm = np.clip(250.5 - radius_px, 0, 1) * np.pad(transmittance, 128, constant_values=1)
    for side in (1280, 1536, 1792, 2048):
        frequency = np.fft.fftfreq(side, 8e-6) * STANDARD_GEOMETRY.object_pitch_m
        to_spectrum = np.exp(-2j * np.pi * np.outer(frequency, np.arange(512) - 255.5))
        to_spectrum *= (
            np.sinc(frequency)
            * (abs(frequency) <= 0.5)
            * np.exp(-1j * np.pi * np.fft.fftfreq(side) * (side - 1))
        )[:, None]
        rivals = peers(np.fft.ifft2(to_spectrum @ at_slm @ to_spectrum.T).astype(np.complex64), 8e-6, 0.4)
        found = (
            np.abs(
                rivals["torchoptics"]()[side // 2 - 501 : side // 2 + 501, side // 2 - 502 : side // 2 + 502]
            )
            ** 2
        )
        found *= reference["intensity"].mean() / found.mean()
        if (
            error := np.linalg.norm(found - reference["intensity"]) / np.linalg.norm(reference["intensity"])
        ) < 0.005:
            break
    print(f"\npeers on {side} x {side}: error {error:.2%}", end="")
    assert report_against(rivals, partial(optics.field, torch.from_numpy(transmittance))) >= 5


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("side", [256, 1024])
def test_propagating_on_one_grid(side):
    """labapp pads against wrapping round, and the peers do not."""
    field = np.exp(1j * np.random.default_rng(0).random((side, side))).astype(np.complex64)
    propagator = Propagator.of(plane_wave_geometry(632.8e-9, 8e-6, 0.005, field.shape), Planes((0.005,)))
    assert (
        report_against(peers(field, 8e-6, 0.005), partial(propagator.propagate, torch.from_numpy(field))) >= 1
    )


def test_recording_against_bare_h5py(tmp_path):
    count, path = 300, tmp_path / "run.h5"
    frame = np.random.default_rng(0).integers(0, 2**14, (1002, 1004), np.uint16)
    capture = Capture(frame[None], photons=1.1)

    def bare(progress):
        with h5py.File(path, "x") as file:
            frames, done = (
                file.create_dataset("frames", (count, *frame.shape), np.uint16),
                file.create_dataset("done", data=0),
            )
            for index in range(count):
                progress("Recording", index, count)
                frames[index] = frame
                file.flush()
                done[()] = index + 1
                file.flush()

    def ours(progress):
        create_dataset(
            path,
            DatasetPlan(Origin("acquired"), "", Defocus(STANDARD_GEOMETRY, Modulation()), capture, count),
            silent,
        )
        with closing(Recorder(path)) as recorder:
            for index in range(count):
                progress("Recording", index, count)
                recorder.add(capture)

    times_s = {bare: [], ours: []}
    for job in [bare, ours] * 5:
        times_s[job].append(seconds_per_step(job, "Recording"))
        path.unlink()
    bare_s, ours_s = np.median(times_s[bare]), np.median(times_s[ours])
    print(f"\nbare h5py {1 / bare_s:.0f} frames/s, labapp {1 / ours_s:.0f}: {bare_s / ours_s:.0%}", end="")
    assert bare_s / ours_s >= 0.8


def test_help_against_importing_torch():
    help_s = seconds(lambda: run_labapp("--help", check=True), 7)
    torch_s = seconds(lambda: subprocess.run([sys.executable, "-c", "import torch"], check=True), 5)
    print(f"\n--help {help_s:.3f} s, import torch {torch_s:.2f} s: {help_s / torch_s:.0%}", end="")
    assert help_s <= torch_s / 5
