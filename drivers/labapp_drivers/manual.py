"""Instruments that a person works: a filter turned by hand, a card in the beam, a meter read by eye."""

from collections.abc import Mapping

from labapp_drivers.operator import Action, Prompt
from labapp_drivers.options import DeviceOptions, FilterOptions, MeterOptions, Positive, ShutterOptions
from labapp_drivers.protocols import Identity, Setting
from labapp_drivers.registry import Context, Driver

MAX_PLAUSIBLE_POWER_W = 1.0


class ManualFilterOptions(FilterOptions):
    unit: str = "degrees"
    step: Positive = 0.5
    """The finest that its scale can be set to."""


class _Manual[OptionsT: DeviceOptions]:
    _model: str

    def __init__(self, options: OptionsT, context: Context) -> None:
        self._options = options
        self._context = context
        self._operator = context.operator

    def identity(self) -> Identity:
        return Identity(self._model)

    def settings(self) -> Mapping[str, Setting]:
        return {}

    def close(self) -> None:
        pass


class ManualFilter(_Manual[ManualFilterOptions]):
    _model = "Filter set by hand"
    _position: float | None = None

    def settings(self) -> Mapping[str, Setting]:
        return {"position": self._position}

    def position(self) -> float:
        scale = self._options.scale
        name = self._context.name
        hint = ""
        while self._position is None:
            question = f"What does the {name}'s scale read, in {self._options.unit}?"
            text = question if scale.continuous else f"Which slot of the {name} is in the beam?"
            answer = self._operator.read_number(Prompt(Action.READ_FILTER, hint + text, name))
            first, last = scale.positions[0], scale.positions[-1]
            if first <= answer <= last and (scale.continuous or scale.accepts(answer)):
                self._position = answer
            hint = f"{answer:g} is not one of its positions, {first:g} to {last:g}. "
        return self._position

    def move_to(self, position: float) -> float:
        scale = self._options.scale
        name = self._context.name
        if scale.continuous:
            first = scale.positions[0]
            last = scale.positions[-1]
            step = self._options.step
            position = min(max(round(round(position / step) * step, 9), first), last)
        if position != self._position:
            self._position = None
            place = f"{position:g} {self._options.unit}" if scale.continuous else f"slot {position:g}"
            self._operator.confirm(Prompt(Action.SET_FILTER, f"Set the {name} to {place}.", name, position))
            self._position = position
        return position


class ManualShutter(_Manual[ShutterOptions]):
    _model = "Beam blocked by hand"
    _is_open: bool | None = None

    def settings(self) -> Mapping[str, Setting]:
        return {"open": self._is_open}

    def is_open(self) -> bool:
        return self._is_open is not False

    def set_open(self, is_open: bool) -> None:
        self._is_open = None
        if is_open:
            request = Prompt(Action.UNBLOCK_BEAM, "Take the card out of the beam.", "shutter")
        else:
            request = Prompt(Action.BLOCK_BEAM, "Block the beam with a card, close to the laser.", "shutter")
        self._operator.confirm(request)
        self._is_open = is_open


class ManualMeter(_Manual[MeterOptions]):
    _model = "Meter read by eye"

    def zero(self) -> None:
        text = f"Set the meter to {self._context.wavelength_m * 1e9:.0f} nm and to watts, then zero it."
        self._operator.confirm(Prompt(Action.ZERO_METER, text, "meter"))

    def read_w(self) -> float:
        text = "What does the meter read? Give the unit, as in 12.5 nW."
        hint = ""
        while True:
            power_w = self._operator.read_number(Prompt(Action.READ_METER, hint + text, "meter", unit="W"))
            if abs(power_w) <= MAX_PLAUSIBLE_POWER_W:
                return power_w
            hint = f"{power_w:g} W cannot be right. "


FILTER = Driver(ManualFilterOptions, ManualFilter, manual=True)
SHUTTER = Driver(ShutterOptions, ManualShutter, manual=True)
METER = Driver(MeterOptions, ManualMeter, manual=True)
