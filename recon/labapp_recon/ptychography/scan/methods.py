"""From a request to a method that is valid for an aperture scan."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from labapp_recon.errors import LabError
from labapp_recon.ptychography.generators.generator import SHIPPED_PATH, Generator, load_generator
from labapp_recon.ptychography.options import DEEP_METHODS, WORST_RESIDUAL, PtychographyOptions
from labapp_recon.ptychography.scan.apertures import ApertureScan
from labapp_recon.ptychography.scan.baselines import copram, iera
from labapp_recon.ptychography.scan.epry import complex_fit
from labapp_recon.ptychography.scan.fitting import deep_ptych, deep_ptych_plus, masked_fit
from labapp_recon.ptychography.scan.forward import Fields, Floats, Mask, as_stored
from labapp_recon.ptychography.scan.measurement import ScanMeasurement
from labapp_recon.ptychography.scan.published import published_fit

_UNTRAINED: dict[str, Callable[[ScanMeasurement, int | None], Floats | Fields]] = {
    "iera": iera,
    "copram": copram,
    "masked-fit": masked_fit,
    "epry": complex_fit,
}


@dataclass(frozen=True, eq=False)
class Solved:
    image: Floats | Fields  # as stored; complex only from `epry`
    residual: float
    misfit: float  # above 1, the image does not explain its frames


@dataclass(frozen=True)
class ScanMethod:
    name: str
    options: PtychographyOptions
    generator: Generator | None = None

    def solve(self, scan: ApertureScan, amplitudes: Floats, mask: Mask, noise: ArrayLike = 0.0) -> Solved:
        measurement = ScanMeasurement(scan, amplitudes, mask, noise)
        image = self._image(measurement)
        residual = measurement.residual(image)
        return Solved(
            as_stored(image),
            residual,
            (residual - measurement.noise_energy / measurement.energy) / WORST_RESIDUAL,
        )

    def _image(self, measurement: ScanMeasurement) -> Floats | Fields:
        options, generator = self.options, self.generator
        if generator is None:
            return _UNTRAINED[self.name](measurement, options.iterations)
        plus = self.name != "deep-ptych"
        smoothing = options.smoothing if self.name.endswith("-tv") else 0.0
        if options.published:
            image = published_fit(measurement, generator, plus, smoothing, options.iterations)
        elif plus:
            image = deep_ptych_plus(measurement, generator, options.iterations, smoothing)
        else:
            image = deep_ptych(measurement, generator, options.iterations)
        if options.polynomial:
            return np.clip(generator.card.polynomials[self.name].of_array(image), 0, 1)
        return image


def choose_scan_method(options: PtychographyOptions, scan: ApertureScan) -> ScanMethod:
    name = options.method_for(microscope=False)
    if name not in DEEP_METHODS:
        if name == "epry" and scan.channels > 1:
            raise LabError("epry takes grey stacks, and this one has colours.")
        return ScanMethod(name, options)
    generator = load_generator(options.model or SHIPPED_PATH)
    require_fitting(generator, scan, str(options.model or "The shipped generator of digits"))
    if options.polynomial and name not in generator.card.polynomials:
        raise LabError(
            "This generator holds no polynomial. Fit one on a dataset with known objects: "
            f"labapp train RUN.h5 --method {name} --from {options.model or 'shipped'} --steps 0 -o MODEL"
        )
    return ScanMethod(name, options, generator)


def require_fitting(generator: Generator, scan: ApertureScan, name: str) -> None:
    drawn, wanted = (
        f"{shape.side_px} x {shape.side_px} {'grey' if shape.channels == 1 else 'colour'}"
        for shape in (generator.card.blueprint, scan)
    )
    if drawn != wanted:
        raise LabError(
            f"{name} draws {drawn} images, but these are {wanted}. Train one with `labapp train` and name it "
            "with --model, or use masked-fit, which needs none."
        )
