"""One modality for each kind of measurement. Nothing outside this package asks which kind it has."""

from importlib import import_module
from typing import TYPE_CHECKING

from labapp.modalities.base import BenchModality, Modality
from labapp_recon.errors import LabError

if TYPE_CHECKING:
    from labapp.bench_file import BenchConfig

# An import goes to the first that claims it.
_BUILT_IN = ("led_array", "hologram", "aperture_scan", "specimen", "defocus")


def modality_named(name: str) -> type[Modality]:
    if (module := name.replace("-", "_")) in _BUILT_IN:
        import_module(f"{__name__}.{module}")
    if name not in Modality.registry:
        raise LabError(f"This labapp does not know measurements of the kind {name!r:.60}.")
    return Modality.registry[name]


def all_modalities() -> list[type[Modality]]:
    """Those defined elsewhere, then ours."""
    ours = [modality_named(module.replace("_", "-")) for module in _BUILT_IN]
    return [each for each in Modality.registry.values() if each not in ours] + ours


def bench_modality(config: BenchConfig) -> type[BenchModality]:
    return next(
        each for each in all_modalities() if issubclass(each, BenchModality) and each.describes(config)
    )
