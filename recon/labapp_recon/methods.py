"""The one registry of reconstruction methods. Listing them imports neither numpy nor torch."""

import inspect
import pkgutil
from annotationlib import Format
from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from labapp_recon.errors import LabError

ENTRY_POINT_GROUP = "labapp.methods"

Solve = Callable[..., Any]


@dataclass(frozen=True)
class Method:
    """`solve(measurement, **options)` returns an `Estimate` or an array. Its keywords are its options.

    It may also take `progress`, `preview` (called with early estimates), `in_order` (shares pieces out)
    and `hurried` (true in the live view).
    """

    name: str
    solve: Solve | str  # or "module:function" within this package, imported when it is used
    takes: str | None = None  # a modality's name; None for any
    automatic: bool = False  # may be chosen unasked; the first in the list that is valid is
    weights: tuple[str, str] | None = None  # "module:function" that loads a model, and the shipped one's name
    batch_size: int = 1  # above 1, `solve` takes and gives lists
    side_by_side: bool = False  # several measurements at once are quicker than all cores on each

    @property
    def function(self) -> Solve:
        return resolved(self.solve) if isinstance(self.solve, str) else self.solve

    @property
    def options(self) -> set[str]:
        function = getattr(self.function, "forward", self.function)  # a torch module hides its signature
        signature = inspect.signature(function, annotation_format=Format.FORWARDREF)
        return set(list(signature.parameters)[1:])


def resolved(name: str) -> Solve:
    function: Solve = pkgutil.resolve_name(f"{__package__}.{name}")
    return function


def _defocus(name: str, solve: str, automatic: bool = False) -> Method:
    return Method(name, f"defocus.{solve}", "defocus", automatic, side_by_side=True)


def _network(name: str, solve: str) -> Method:
    method = _defocus(name, f"prediction:{solve}", automatic=True)
    return replace(method, weights=("defocus.model:load_model", name), batch_size=4)


def _scan(name: str, solve: str, automatic: bool = False) -> Method:
    return Method(name, f"ptychography.scan.{solve}", "aperture-scan", automatic)


_DIGITS = ("ptychography.generators.generator:load_generator", "digits-vae")

METHODS = [
    _network("unrolled", "unrolled"),
    _defocus("poisson-tv", "poisson_tv:poisson_tv", automatic=True),
    _network("plt-phenn", "plt_phenn"),
    _defocus("approximant", "projections:approximant"),
    _defocus("gerchberg-saxton", "projections:gerchberg_saxton"),
    Method("poisson-tv", "specimen.poisson_tv:poisson_tv", "specimen", automatic=True, side_by_side=True),
    Method("approximant", "specimen.poisson_tv:approximant", "specimen"),
    Method("poisson-tv", "hologram.poisson_tv:poisson_tv", "hologram", automatic=True, side_by_side=True),
    Method("approximant", "hologram.projections:approximant", "hologram"),
    Method("gerchberg-saxton", "hologram.projections:gerchberg_saxton", "hologram"),
    _scan("masked-fit", "fitting:masked_fit", automatic=True),
    _scan("iera", "baselines:iera"),
    _scan("copram", "baselines:copram"),
    _scan("epry", "epry:epry"),
    replace(_scan("deep-ptych", "deep_ptych:deep_ptych"), weights=_DIGITS),
    replace(_scan("deep-ptych-plus", "deep_ptych:deep_ptych_plus", automatic=True), weights=_DIGITS),
    replace(_scan("deep-ptych-plus-tv", "deep_ptych:deep_ptych_plus_tv"), weights=_DIGITS),
    Method("epry", "ptychography.microscope.measurement:epry", "led-array", automatic=True),
]


def _announced() -> dict[str, EntryPoint]:
    return {entry.name.lower(): entry for entry in entry_points(group=ENTRY_POINT_GROUP)}


def method_names(modality: str) -> list[str]:
    """Ours for this modality, then those that other packages announce."""
    ours = (method.name for method in METHODS if method.takes in (modality, None))
    return list(dict.fromkeys([*ours, *_announced()]))


def find_method(method: Method | Solve | str, modality: str) -> Method:
    found = _named(method.lower(), modality) if isinstance(method, str) else method
    if not isinstance(found, Method):
        found = Method(getattr(found, "__name__", type(found).__name__), found)
    if found.takes not in (modality, None):
        raise LabError(
            f"{found.name} is not a method for {modality} measurements. "
            f"Choose one of {', '.join(method_names(modality))}."
        )
    return found


def _named(name: str, modality: str) -> Method:
    if ours := [method for method in METHODS if method.name == name]:
        return min(ours, key=lambda method: method.takes != modality)
    if (entry := _announced().get(name)) is None:
        raise LabError(f"Unknown method {name!r}. Choose one of {', '.join(method_names(modality))}.")
    try:
        loaded = entry.load()
    except Exception as error:
        raise LabError(f"The method {name!r} ({entry.value}) does not load: {error}") from error
    if not (isinstance(loaded, Method) or callable(loaded)):
        raise LabError(f"The method {name!r} ({entry.value}) is neither a function nor a Method.")
    return replace(loaded, name=name) if isinstance(loaded, Method) else Method(name, loaded)
