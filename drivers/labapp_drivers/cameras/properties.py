"""A Micro-Manager device's properties, each write read back."""

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING

from labapp_drivers.errors import DeviceError

if TYPE_CHECKING:
    from pymmcore_plus import CMMCorePlus


def _same(found: str, wanted: str) -> bool:
    try:
        return math.isclose(float(found), float(wanted), rel_tol=1e-3, abs_tol=1e-4)
    except ValueError:
        return found == wanted


class Properties:
    def __init__(self, core: CMMCorePlus, label: str) -> None:
        self._core, self._label = core, label
        self.names = tuple(str(name) for name in core.getDevicePropertyNames(label))

    def first(self, candidates: Iterable[str]) -> str | None:
        return next((name for name in candidates if name in self.names), None)

    def require(self, name: str) -> str:
        if name not in self.names:
            raise DeviceError(f"it has no property {name!r}. It has: {', '.join(self.names)}.")
        return name

    def get(self, name: str) -> str:
        return str(self._core.getProperty(self._label, name))

    def is_read_only(self, name: str) -> bool:
        return bool(self._core.isPropertyReadOnly(self._label, name))

    def read_all(self) -> dict[str, str]:
        """With the adapter's error in place of a value that it will not give."""
        values = {}
        for name in self.names:
            try:
                values[name] = self.get(name)
            except RuntimeError as error:
                values[name] = f"unreadable: {error}"
        return values

    def choices(self, name: str) -> tuple[str, ...]:
        return tuple(map(str, self._core.getAllowedPropertyValues(self._label, name) or ()))

    def limits(self, name: str) -> tuple[float, float] | None:
        if not self._core.hasPropertyLimits(self._label, name):
            return None
        core, label = self._core, self._label
        return core.getPropertyLowerLimit(label, name), core.getPropertyUpperLimit(label, name)

    def set(self, name: str, value: str | float) -> None:
        """Micro-Manager ignores a write to a read-only property, and adapters round and clamp in silence."""
        text = value if isinstance(value, str) else f"{value:.10g}"
        choices = self.choices(self.require(name))
        if choices:
            match = next((choice for choice in choices if _same(choice.lower(), text.lower())), None)
            if match is None:
                raise DeviceError(f"{name} cannot be {text!r}; choose from {', '.join(choices)}.")
            text = match
        self._core.setProperty(self._label, name, text)
        self._core.waitForDevice(self._label)
        if not _same(found := self.get(name), text):
            raise DeviceError(f"{name} was set to {text} but reads {found}.")

    def choose(self, name: str, candidates: Iterable[str]) -> bool:
        """Set the first of the candidates that the property offers."""
        offered = [choice.lower() for choice in self.choices(name)]
        value = next((candidate for candidate in candidates if candidate.lower() in offered), None)
        if value is not None:
            self.set(name, value)
        return value is not None

    def switch(self, name: str, on: bool) -> None:
        words = ("On", "Yes", "True", "1") if on else ("Off", "No", "False", "0")
        if not self.choose(name, words):
            self.set(name, int(on))
