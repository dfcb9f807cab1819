"""The contrast and the colours that each picture is shown with, from frame to frame."""

from dataclasses import dataclass, replace
from typing import Any

from labapp.views.panels import Panel, as_optical_path

_STEADY = 0.08  # automatic levels hold within this share, so that noise does not flicker


@dataclass(frozen=True)
class _Look:
    """In the picture's own units."""

    units: str
    automatic: tuple[float, float]
    levels: tuple[float, float] | None = None
    colour_map: str | None = None
    scale: float = 1.0  # the units that are shown, over these


class Looks:
    """By the pictures' names. One that changes its units starts afresh."""

    def __init__(self) -> None:
        self._looks: dict[str, _Look] = {}
        self._paths: dict[str, tuple[Panel, Panel]] = {}  # the last phase, and its optical path

    def applied(self, name: str, panel: Panel, optical_path: bool) -> Panel:
        look = self._looks.get(name)
        if look is None or look.units != panel.units:
            look = _Look(panel.units, panel.levels)
        change = max(abs(new - old) for new, old in zip(panel.levels, look.automatic, strict=True))
        if change > _STEADY * (panel.levels[1] - panel.levels[0]):
            look = replace(look, automatic=panel.levels)
        own = replace(
            panel, levels=look.levels or look.automatic, colour_map=look.colour_map or panel.colour_map
        )
        shown = self._as_optical_path(name, own) if optical_path else own
        scale = (shown.levels[1] - shown.levels[0]) / (own.levels[1] - own.levels[0])
        self._looks[name] = replace(look, scale=scale)
        return shown

    def _as_optical_path(self, name: str, panel: Panel) -> Panel:
        """The same phase gives the very same image, which spares drawing it again."""
        if panel.wavelength_m is None:
            return panel
        shown = as_optical_path(panel)
        phase, path = self._paths.get(name, (panel, shown))
        if phase.image is panel.image and phase.wavelength_m == panel.wavelength_m:
            shown = replace(shown, image=path.image)
        self._paths[name] = panel, shown
        return shown

    def change(self, name: str, **changes: Any) -> None:
        """`levels` are in the units that are shown, or None for automatic ones."""
        look = self._looks[name]
        if changes.get("levels"):
            changes["levels"] = tuple(level / look.scale for level in changes["levels"])
        self._looks[name] = replace(look, **changes)

    def is_automatic(self, name: str) -> bool:
        return self._looks[name].levels is None
