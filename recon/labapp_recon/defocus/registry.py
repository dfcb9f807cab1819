"""From a request to a method that is valid for the frames at hand."""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from labapp_recon.defocus.interface import Method
from labapp_recon.defocus.learning.recipe import TRAINED_METHODS
from labapp_recon.defocus.model import Model, load_model, shipped_path
from labapp_recon.defocus.poisson_tv import PoissonTv
from labapp_recon.defocus.projections import Approximant, GerchbergSaxton
from labapp_recon.errors import LabError
from labapp_recon.geometry import Geometry
from labapp_recon.modulation import Modulation
from labapp_recon.options import MethodOptions


@dataclass(frozen=True)
class ChosenMethod:
    name: str
    solve: Method
    note: str = ""  # why the default was passed over
    model_crc32: int | None = None
    trained_on: tuple[str, ...] = ()


def choose_method(
    options: MethodOptions, geometry: Geometry, modulation: Modulation, levels: Iterable[float]
) -> ChosenMethod:
    """`levels` holds NaN for frames whose light level is not known."""
    name = options.candidates[0]
    if name not in TRAINED_METHODS:
        return ChosenMethod(name, _untrained(name, options))
    path = options.model or shipped_path(name)
    model, crc32 = _loaded(path, path.stat().st_mtime_ns)
    name = model.card.architecture.method
    if name not in options.candidates:
        raise LabError(f"{options.model} is a {name} model, not {options.method}.")
    found = next(
        (found for photons in levels if (found := model.out_of_range(geometry, modulation, photons))), None
    )
    if found is None:
        return ChosenMethod(name, model, "", crc32, tuple(run.examples for run in model.card.history))
    reason = f"The {name} model is not valid here: {'; '.join(found)}."
    if "poisson-tv" in options.candidates:
        return ChosenMethod("poisson-tv", _untrained("poisson-tv", options), reason)
    raise LabError(f"{reason} The method poisson-tv will work, or train a model for this bench.")


@lru_cache(maxsize=4)
def _loaded(path: Path, modified_ns: int) -> tuple[Model, int]:
    return load_model(path), zlib.crc32(path.read_bytes())


def _untrained(name: str, options: MethodOptions) -> Method:
    methods: dict[str, Method] = {
        "approximant": Approximant(options.absorbing),
        "gerchberg-saxton": GerchbergSaxton(
            options.iterations or GerchbergSaxton.iterations, options.absorbing
        ),
        "poisson-tv": PoissonTv(options.iterations, options.absorbing, options.smoothing),
    }
    return methods[name]
