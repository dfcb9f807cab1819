"""What a simulated bench is really like. Only its own instruments, and tests, may read this."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from labapp_drivers.simulated.flaws import Flaws, drawn_flaws
from labapp_drivers.simulated.specimens import Cells
from labapp_recon.geometry import Geometry
from labapp_recon.noise.camera import CameraNoise
from labapp_recon.ptychography.scan.relay import Relay

LASER_PHOTONS_PER_S = 5e6  # detected per pixel with no filter at all: 10,000 in 2 ms


@dataclass(frozen=True)
class CameraTruth:
    quantum_efficiency: float = 0.6
    electrons_per_count: float = 1.0
    read_noise_e: float = 17.5
    clock_induced_charge_e: float = 0.01
    dark_current_e_per_s: float = 0.0
    gain_error: float = 0.0  # relative, reached at settings of 100 and more
    cascade_noise: bool = False  # F^2 = 2 - 1/G, as in a real register, in place of 2
    offset_counts: float = 500.0
    offset_counts_per_gain: float = 0.0
    offset_drift_counts: float = 0.0
    offset_pattern_counts: float = 0.0  # from column to column
    hot_pixel_share: float = 0.0
    charge_spread: tuple[float, float] = (0.0, 0.0)  # to each neighbour down and across, after the gain
    rays_per_megapixel_s: float = 0.0
    frame_transfer_s: float = 0.0
    readout_s: float = 0.03
    stale_frames: int = 0
    bit_depth: int = 14

    def gain(self, setting: float) -> float:
        return setting * (1 + self.gain_error * min(math.log10(setting) / 2, 1.0))

    def noise(self, setting: float, exposure_s: float) -> CameraNoise:
        gain = self.gain(setting)
        return CameraNoise(
            em_gain=gain,
            read_noise_e=self.read_noise_e,
            electrons_per_count=self.electrons_per_count,
            background_e=self.clock_induced_charge_e + self.dark_current_e_per_s * exposure_s,
            excess_noise_squared=2 - 1 / gain if self.cascade_noise or setting == 1 else 2.0,
            smear_fraction=self.frame_transfer_s / exposure_s,
            saturation_counts=2**self.bit_depth - 1,
        )


@dataclass(frozen=True)
class SlmTruth:
    phase_range_rad: float = math.pi
    s_shape: float = 0.0  # departures from a straight line; together below 1, the phase keeps rising
    bow: float = 0.0
    amplitude_loss: float = 0.0
    time_constant_s: float = 0.0
    closed_drive: float = 255.0  # between polarisers, in an aperture scan

    def phase_rad(self, drive: NDArray[np.float32]) -> NDArray[np.float32]:
        x = drive / 255
        curve = x - self.s_shape * np.sin(2 * np.pi * x) / (2 * np.pi) + self.bow * x * (1 - x)
        return np.asarray(self.phase_range_rad * curve, np.float32)

    def amplitude(self, drive: NDArray[np.float32]) -> NDArray[np.float32]:
        return np.asarray(1 - self.amplitude_loss * np.sin(np.pi / 2 * drive / 255) ** 2, np.float32)


@dataclass(frozen=True)
class FilterTruth:
    density_scale: float = 1.0
    ripple: float = 0.0  # in density
    ripple_phase_rad: float = 0.0
    backlash: float = 0.0  # of a graded filter, as a share of its travel

    def density(self, nominal: float) -> float:
        return self.density_scale * nominal + self.ripple * (
            math.sin(1.7 * nominal + self.ripple_phase_rad) - math.sin(self.ripple_phase_rad)
        )


@dataclass(frozen=True)
class MeterTruth:
    scale: float = 1.0
    dark_offset_w: float = 0.0
    noise_w: float = 20e-12
    relative_noise: float = 0.0
    floor_error_w: float = 0.0  # what zeroing leaves, so that readings below the rated floor go wrong
    range_w: float = 50e-3


@dataclass(frozen=True)
class Truth:
    geometry: Geometry  # effective: the beam's tilt and curvature are folded in
    camera: CameraTruth = CameraTruth()
    slm: SlmTruth = SlmTruth()
    filter: FilterTruth = FilterTruth()
    meter: MeterTruth = MeterTruth()
    laser_photons_per_s: float = LASER_PHOTONS_PER_S
    laser_noise: float = 0.0  # relative, from frame to frame
    laser_drift: float = 0.0  # relative amplitude
    drift_period_s: float = 1800.0
    seed: int = 0  # places the sensor's blemishes
    relay: Relay | None = None  # makes the layout aperture-scan
    flaws: Flaws | None = None  # with any, the light takes a path that shares no code with the solvers
    specimen: Cells | None = None  # what the operator has at hand


def standard_truth(geometry: Geometry, quantum_efficiency: float, phase_range_rad: float) -> Truth:
    """A bench that is exactly as its bench file says."""
    return Truth(geometry, CameraTruth(quantum_efficiency), SlmTruth(phase_range_rad))


def misaligned_truth(standard: Truth, seed: int) -> Truth:
    """The errors of a real bench, drawn from the seed."""
    rng = np.random.default_rng([seed, 0x6D697361])

    def between(low: float, high: float) -> float:
        return float(rng.uniform(low, high))

    def within(limit: float) -> float:
        return between(-limit, limit)

    efficiency_ratio = 1 + within(0.10)
    camera = replace(
        standard.camera,
        quantum_efficiency=min(standard.camera.quantum_efficiency * efficiency_ratio, 1.0),
        electrons_per_count=between(0.8, 4.0),
        read_noise_e=between(15, 25),
        clock_induced_charge_e=between(0.005, 0.015),
        dark_current_e_per_s=between(0.005, 0.02),
        gain_error=within(0.15),
        cascade_noise=True,
        offset_counts=between(400, 600),
        offset_counts_per_gain=between(-0.08, -0.03),
        offset_drift_counts=between(0.5, 2.0),
        offset_pattern_counts=between(0.3, 1.0),
        hot_pixel_share=1e-4,
        frame_transfer_s=1e-3,
    )
    slm = SlmTruth(
        phase_range_rad=standard.slm.phase_range_rad * between(1.0, 1.5),
        s_shape=between(0.2, 0.6),
        bow=within(0.3),
        amplitude_loss=between(0.05, 0.20),
        time_constant_s=between(0.015, 0.05),
    )
    return replace(
        standard,
        geometry=_misaligned_geometry(standard.geometry, rng),
        camera=camera,
        slm=slm,
        filter=FilterTruth(1 + within(0.04), between(0.02, 0.06), within(math.pi), between(0.1, 0.5) / 270),
        meter=MeterTruth(1 + within(0.03), within(5e-9), 100e-12, 0.001, within(300e-12)),
        laser_photons_per_s=standard.laser_photons_per_s * efficiency_ratio * between(0.8, 1.25),
        laser_noise=0.003,
        laser_drift=between(0.01, 0.03),
        drift_period_s=between(1200, 3600),
        seed=seed,
    )


def realistic_truth(standard: Truth, seed: int) -> Truth:
    """The misaligned bench of this seed, with flaws in its light and its sensor."""
    truth = misaligned_truth(standard, seed)
    rng = np.random.default_rng([seed, 0x7265616C])
    down, across = rng.uniform(0.005, 0.02, 2).tolist()
    camera = replace(truth.camera, charge_spread=(down, across), rays_per_megapixel_s=rng.uniform(0.5, 2))
    return replace(truth, camera=camera, flaws=drawn_flaws(rng, seed))


def _misaligned_geometry(nominal: Geometry, rng: np.random.Generator) -> Geometry:
    """A tilted beam is a shift, and a curved one another defocus and magnification: these are the sums."""
    rotation, magnification, defocus, *shift = (float(value) for value in rng.uniform(-1, 1, 5))
    scale = 1 + 0.02 * magnification
    reach_px = min(15.0, min(nominal.camera_shape) / 20)
    beam = nominal.beam
    if beam is not None:
        row_m, column_m = (float(value) for value in rng.uniform(-0.02, 0.02, 2) * beam.diameter_m)
        waist_m = beam.diameter_m * float(rng.uniform(0.8, 1.3))
        beam = replace(beam, diameter_m=beam.diameter_m * scale, centre_m=(row_m, column_m), waist_m=waist_m)
    return replace(
        nominal,
        distance_m=nominal.distance_m * (1 + 0.05 * defocus),
        object_pitch_m=nominal.object_pitch_m * scale,
        shift_px=(nominal.shift_px[0] + reach_px * shift[0], nominal.shift_px[1] + reach_px * shift[1]),
        rotation_deg=nominal.rotation_deg + 0.5 * rotation,
        beam=beam,
    )
