"""From a photon level to the filter setting, exposure and gain that give it."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.interpolate import PchipInterpolator

from labapp_calibration.record import Calibration, needed
from labapp_calibration.references import electron_variance
from labapp_recon.errors import LabError
from labapp_recon.noise.camera import CameraNoise, standard_noise

LONGEST_EXPOSURE_S = 10.0
# Range over mean signal: a photograph's brightest caustic, on a beam brighter in its middle.
_GAIN_HEADROOM = 36.0
_LEAST_HEADROOM = 4.0
_FILTER_MARGIN = 1.15  # travel kept in hand, to follow the laser's drift
_NEAR_ENOUGH_VARIANCE = 1.05


@dataclass(frozen=True)
class Settings:
    density: float
    exposure_s: float
    em_gain: float


class Planner:
    """`brightness` is the light now over the light at calibration."""

    def __init__(self, calibration: Calibration, max_em_gain: float = math.inf) -> None:
        self._calibration, self._max_em_gain = calibration, max_em_gain
        self._camera = needed(calibration.camera, "camera")
        self._photons = needed(calibration.photons, "photons")
        self._standard = calibration.origin == "standard bench"
        self._preferred_s, self._refresh_hz = self._photons.steady_exposure_s, self._photons.refresh_hz
        self._shortest_s = min(self._camera.shortest_exposure_s, self._preferred_s)
        self._densities = np.array([point.density for point in self._photons.curve])
        self._rates = np.array([point.photons_per_s for point in self._photons.curve])
        self.graded = self._photons.graded and len(self._rates) > 1

    @property
    def reachable(self) -> tuple[float, float]:
        full_well = self._camera.linear_limit_counts * self._photons.electrons_per_count.value
        brightest = min(float(self._rates[-1]) * LONGEST_EXPOSURE_S, full_well / _LEAST_HEADROOM)
        return float(self._rates[0]) * self._shortest_s, brightest

    def require_reachable(self, photons: float) -> None:
        least, most = self.reachable
        if not least <= photons <= most:
            raise LabError(
                f"{photons:g} photons per pixel is out of reach: this bench gives {least:.3g} to {most:.4g}."
            )

    def photons_per_s(self, density: float) -> float:
        order = np.argsort(self._densities)
        if len(order) == 1:
            return float(self._rates[0])
        curve = PchipInterpolator(self._densities[order], np.log(self._rates[order]))
        return math.exp(curve(np.clip(density, self._densities.min(), self._densities.max())))

    def origin(self, density: float) -> str:
        if self._standard:
            return "the simulated standard bench's own values"
        nearest = self._photons.curve[int(np.abs(self._densities - density).argmin())]
        if self._photons.meter_electrons_per_count is None:
            return "reference frames, on the camera's photon transfer alone: no meter was used"
        if nearest.origin == "camera":
            return "reference frames, on the scale of camera and meter; below the meter's floor"
        return "reference frames, on the scale of camera and meter; the meter measured this filter setting"

    def settings(
        self, photons: float, brightness: float = 1.0, max_gain: float = math.inf, unhurried_s: float = 0.0
    ) -> Settings:
        """With `unhurried_s`, the light is as dim as an exposure of up to that length allows."""
        wanted = photons / brightness
        if self.graded:
            exposure_s = self._exposure_within(wanted / self._rates[-1], wanted / self._rates[0], unhurried_s)
            density = self.density_for(wanted / exposure_s)
        else:  # the slot whose exposure is just long enough, or else the longest there is
            exposures_s = wanted / self._rates
            fitting = np.flatnonzero(exposures_s <= LONGEST_EXPOSURE_S)
            long_enough = np.flatnonzero(exposures_s >= 0.98 * self._preferred_s)
            slot = max(fitting.min(initial=len(exposures_s) - 1), long_enough.max(initial=0))
            slot = np.flatnonzero(exposures_s <= unhurried_s).min(initial=slot)
            density = float(self._densities[slot])
            exposure_s = float(exposures_s[slot])
        return Settings(density, exposure_s, self._gain(photons, exposure_s, max_gain))

    def density_for(self, photons_per_s: float) -> float:
        """Of a graded filter, at the brightness of the calibration."""
        log_rates = np.log(self._rates)
        log_rate = np.clip(math.log(photons_per_s), log_rates[0], log_rates[-1])
        return float(PchipInterpolator(log_rates, self._densities)(log_rate))

    def _exposure_within(self, least_s: float, most_s: float, unhurried_s: float) -> float:
        preferred_s = max(self._preferred_s, math.floor(unhurried_s * self._refresh_hz) / self._refresh_hz)
        exposure_s = min(max(preferred_s, least_s * _FILTER_MARGIN), most_s / _FILTER_MARGIN)
        whole = math.floor if exposure_s < preferred_s else math.ceil
        if exposure_s != preferred_s and exposure_s * self._refresh_hz >= 1:
            exposure_s = whole(exposure_s * self._refresh_hz) / self._refresh_hz
        return float(min(max(exposure_s, self._shortest_s), LONGEST_EXPOSURE_S))

    def _gain(self, photons: float, exposure_s: float, max_gain: float) -> float:
        """The least gain that gets nearly the best noise and leaves room for bright spots."""
        max_gain = max(1.0, min(max_gain, self._max_em_gain))
        if self._standard:
            return float(math.floor(min(standard_noise(photons).em_gain, max_gain)))
        variances = {}
        for gain in self._camera.gains:
            noise = self._calibration.noise(gain.setting, exposure_s)
            electrons = photons * (1 + noise.smear_fraction) + noise.background_e
            fits = electrons * noise.counts_per_photon * _GAIN_HEADROOM <= self._camera.linear_limit_counts
            if gain.setting == 1 or (fits and gain.setting <= max_gain):
                variances[gain.setting] = electron_variance(noise, photons)
        best = min(variances.values())
        return min(
            setting for setting, variance in variances.items() if variance <= _NEAR_ENOUGH_VARIANCE * best
        )


def noise_for(calibration: Calibration, photons: float) -> CameraNoise:
    """The camera's noise at the gain and exposure that a run would use for this level."""
    settings = Planner(calibration).settings(photons)
    return calibration.noise(settings.em_gain, settings.exposure_s)
