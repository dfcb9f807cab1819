"""The calibration that a bench runs with."""

from pathlib import Path

from labapp import benches
from labapp.bench_file import BenchConfig
from labapp.files import StrPath
from labapp.modalities import bench_modality
from labapp_calibration.record import BenchIdentity, Calibration
from labapp_calibration.results import (
    CameraResult,
    CurvePoint,
    DarkResult,
    Gain,
    GeometryResult,
    PhotonResult,
    SlmResult,
)
from labapp_calibration.sweep import is_graded, sweep_densities
from labapp_calibration.values import Measurand, PositiveMeasurand
from labapp_recon.errors import LabError
from labapp_recon.noise.camera import standard_noise

MAX_FILE_BYTES = 500_000_000


def load_calibration(path: StrPath) -> Calibration:
    """A calibration file, finished or not."""
    path = Path(path)
    if not path.is_file():
        raise LabError(f"There is no calibration file {path}. `labapp calibrate` writes one.")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise LabError(f"{path} is too large to be a calibration (over {MAX_FILE_BYTES // 10**6} MB).")
    return Calibration.from_json(path.read_text("utf-8-sig", errors="replace"), str(path))


def calibration_for(config: BenchConfig, path: StrPath | None = None) -> Calibration | None:
    """The calibration in `path`.

    With none: the standard simulated bench's own, and for any other bench None.
    """
    if path is None:
        return standard_calibration(config) if config.is_ideal else None
    return fitted_to(config, load_calibration(path), str(path))


def fitted_to(config: BenchConfig, record: Calibration, source: str = "The calibration") -> Calibration:
    """The checks that need no instrument; `LightControl` makes the rest.

    The object takes the bench file's size.
    """
    if missing := record.missing_steps:
        raise LabError(
            f"{source} is unfinished: it lacks the steps {', '.join(missing)}. "
            "Finish it with `labapp calibrate --from`."
        )
    if record.origin == "standard bench" and not config.is_ideal:
        raise LabError(f"{source} describes the simulated standard bench, and this is another.")
    if record.bench.scanning != bench_modality(config).scanning:
        raise LabError(
            f"{source} was made for the other layout: one has [scan] in its bench file, and one not."
        )
    nominal = config.geometry
    known = {"wavelength_m": nominal.wavelength_m, "camera_shape": nominal.camera_shape}
    record.bench.require_same(record.bench.model_copy(update=known))
    return record.for_objects(nominal.object_shape)


def standard_calibration(config: BenchConfig) -> Calibration:
    """A bench that is exactly as its file says needs no measuring."""
    truth = benches.true_bench(config)
    layout = config.layout
    camera = truth.camera
    settings = range(1, int(standard_noise(1).em_gain) + 1)
    noises = [camera.noise(setting, 1.0) for setting in settings]
    scale = PositiveMeasurand(value=camera.electrons_per_count)
    gains = (
        Gain(
            setting=setting,
            true_gain=PositiveMeasurand(value=noise.em_gain),
            excess_noise_squared=PositiveMeasurand(value=noise.excess_noise_squared),
            offset_counts=camera.offset_counts + camera.clock_induced_charge_e * noise.counts_per_photon,
            method="simulator",
        )
        for setting, noise in zip(settings, noises, strict=True)
    )
    curve = (
        CurvePoint(
            density=density, photons_per_s=truth.laser_photons_per_s * 10**-density, origin="simulator"
        )
        for density in sweep_densities(layout.filters)
    )
    saturation_counts = min(noises[0].saturation_counts, layout.camera.saturation_counts or 65535)
    return Calibration(
        origin="standard bench",
        bench=BenchIdentity(
            devices=dict.fromkeys(config.devices, "simulated"),
            modes={},
            camera_shape=layout.camera.frame_shape,
            wavelength_m=config.geometry.wavelength_m,
            simulated_roles=config.simulated_roles,
        ),
        camera=CameraResult(
            electrons_per_count=scale,
            read_noise_e=camera.read_noise_e,
            gains=tuple(gains),
            frame_transfer_s=Measurand(value=camera.frame_transfer_s),
            linear_limit_counts=max(1.0, saturation_counts - camera.offset_counts),
            saturation_counts=saturation_counts,
            flicker=0,
        ),
        dark=DarkResult(
            temperature_c=None,
            clock_induced_charge_e=Measurand(value=camera.clock_induced_charge_e),
            dark_current_e_per_s=Measurand(value=camera.dark_current_e_per_s),
            read_noise_e={},
        ),
        alignment=GeometryResult(geometry=config.geometry),
        slm=SlmResult(
            modulation=config.modulation,
            look_up_table=tuple(range(256)),
            phase_depth_rad=config.modulation.phase_range_rad,
            settling_s=layout.slm.settle_ms / 1e3,
        ),
        photons=PhotonResult(
            curve=tuple(curve),
            graded=is_graded(layout.filters),
            steady_exposure_s=layout.camera.exposure_ms / 1e3,
            refresh_hz=layout.slm.refresh_hz,
            curve_uncertainty=0,
            electrons_per_count=scale,
        ),
    )
