"""The camera in the dark: offset and dark maps, hot pixels, clock-induced charge and read noise."""

import math
from functools import partial

import numpy as np
from scipy import ndimage

from labapp_calibration.fits import dark as fits
from labapp_calibration.fits.frames import Image, Mask
from labapp_calibration.plots import histogram_plot, read_noise_plot
from labapp_calibration.readiness import room_light_error
from labapp_calibration.record import Calibration, needed
from labapp_calibration.references import frame_mean
from labapp_calibration.results import CameraResult, DarkResult, Gain
from labapp_calibration.steps.lighting import require_dark_room, with_camera_covered
from labapp_calibration.steps.session import Finding, Session
from labapp_calibration.values import Measurand
from labapp_recon.pixel_map import PixelMap

HOT_E_PER_S = 5.0
_OFFSET_FRAMES = 12
_LONG_S, _BRIEF_S = 1.0, 0.2
_QUIET_GAIN = 80  # enough to put the read noise below an electron, and gentle on hot pixels
_SUSPECT_E_PER_S = 0.25  # a tenth of the light at 0.25 photon per pixel in 100 ms


def measure_dark(session: Session, record: Calibration) -> Finding:
    bench = session.bench
    camera = needed(record.camera, "camera")
    scale = camera.electrons_per_count.value
    require_dark_room(session)
    session.expose(0)
    session.progress("Dark: offset map", 0, 1)
    offset, noise_variance = fits.mean_without_rays(session.dark(_OFFSET_FRAMES))
    session.progress("Dark: offset map", 1, 1)
    gains = [gain for gain in camera.gains if gain.setting <= bench.max_em_gain]

    session.progress("Dark: long exposures", 0, 2)
    quiet = next((gain for gain in gains if gain.true_gain.value >= _QUIET_GAIN), gains[-1])
    pattern = fits.fixed_pattern(offset, noise_variance)
    # The hottest pixels saturate with gain, and only they show without it.
    hottest = _dark_map(session, gains[0], _BRIEF_S, scale, pattern)
    bench.expect_blemishes(ndimage.binary_dilation(hottest > 0))  # their charge spreads
    rates = np.where(hottest > 0, hottest, _dark_map(session, quiet, _LONG_S, scale, pattern))
    hot = rates > HOT_E_PER_S
    session.progress("Dark: long exposures", 1, 2)
    measure_current = partial(_dark_current, gain=quiet, scale=scale, good=~hot)
    current = measure_current(session)
    warnings = []
    if current.value > _SUSPECT_E_PER_S + 3 * current.sigma:
        stray = current.value - with_camera_covered(session, measure_current).value
        if stray > max(_SUSPECT_E_PER_S / 2, 5 * current.sigma):
            raise room_light_error(f"{stray:.2g} photons per pixel and second")
        warnings.append(f"The dark current, {current.value:.2g} e⁻/s, is high; cool the sensor further.")
    session.progress("Dark: long exposures", 2, 2)
    read_noise_e, charge, histogram = _short_darks(session, camera, gains, ~hot)
    # The hot pixels' smear looks like more of it, and the dark map already stands for that.
    smeared_e = float(rates.mean()) * camera.frame_transfer_s.value
    charge = Measurand(value=max(0.0, charge.value - smeared_e), sigma=charge.sigma)
    if hot.mean() > 0.01:
        warnings.append(f"{hot.mean():.1%} of the pixels are hot, and reconstructions will leave them out.")
    result = DarkResult(
        temperature_c=bench.temperature_c(),
        clock_induced_charge_e=charge,
        dark_current_e_per_s=current,
        read_noise_e=read_noise_e,
        offset_map_counts=PixelMap.of(pattern, 0.02),
        dark_map_e_per_s=PixelMap.of(rates, 0.05),
        hot_pixels=tuple(np.flatnonzero(hot).tolist()),
        histogram=histogram,
    )
    return Finding.of(result, "No room light reaches the camera.", warnings)


def _short_darks(
    session: Session, camera: CameraResult, gains: list[Gain], good: Mask
) -> tuple[dict[float, float], Measurand, tuple[tuple[float, int], ...]]:
    """The read noise at each gain; clock-induced charge and a histogram at the top one."""
    scale = camera.electrons_per_count.value
    read_noise_e = {}
    session.bench.set_em_gain(1)
    session.expose(0)
    for gain in session.each("Dark: read noise", gains):
        session.bench.set_em_gain(gain.setting)
        frames = session.dark(4 if gain is gains[-1] else 2)[:, good].astype(np.float32)
        read_noise_e[gain.setting] = fits.core_sigma(frames[0] - frames[1]) / math.sqrt(2) * scale
        counts_per_electron = gain.true_gain.value / scale
        samples = fits.dark_samples(frames, counts_per_electron)
        histogram = fits.histogram_of(samples)
        session.show_plots([histogram_plot(histogram), read_noise_plot(read_noise_e)])
    charge = fits.electrons_from_skew(samples, counts_per_electron, max(1, gain.excess_noise_squared.value))
    return read_noise_e, _if_significant(charge), histogram


def _dark_map(session: Session, gain: Gain, exposure_s: float, scale: float, pattern: Image) -> Image:
    """Electrons a second above the typical pixel's. The median leaves out single amplified electrons."""
    session.bench.set_em_gain(1)
    exposure_s = session.expose(exposure_s)
    session.bench.set_em_gain(gain.setting)
    median = np.median(session.dark(5), axis=0).astype(np.float32) - pattern
    return fits.standing_out(median) * np.float32(scale / gain.true_gain.value / exposure_s)


def _dark_current(session: Session, gain: Gain, scale: float, good: Mask) -> Measurand:
    """A long exposure between two short ones, twice over."""
    counts_per_electron = gain.true_gain.value / scale
    means = []
    session.bench.set_em_gain(gain.setting)
    for exposure_s in (0, _LONG_S, 0, _LONG_S, 0):
        session.expose(exposure_s)
        frame = session.dark(1)[0]
        means.append(frame_mean(frame, good, counts_per_electron))
    excess = [means[long] - (means[long - 1] + means[long + 1]) / 2 for long in (1, 3)]
    sigma = max(abs(excess[0] - excess[1]) / 2, float(frame[good].std()) / math.sqrt(good.sum()))
    counts = Measurand(value=float(np.mean(excess)), sigma=sigma)
    return _if_significant(counts.times(1 / counts_per_electron / (_LONG_S - session.shortest_exposure_s)))


def _if_significant(estimate: Measurand) -> Measurand:
    """Without gain, noise can mimic a background far larger than the real one."""
    return estimate if estimate.value > 2 * estimate.sigma else Measurand(value=0, sigma=estimate.sigma)
