"""An SLM that is a second screen."""

from typing import Annotated, Any

from pydantic import Field

from labapp_drivers.clock import Clock
from labapp_drivers.errors import DeviceError
from labapp_drivers.imports import import_slmsuite
from labapp_drivers.options import SlmOptions
from labapp_drivers.protocols import Greys, Identity
from labapp_drivers.registry import Context, Driver
from labapp_drivers.slms.slmsuite_slm import SlmsuiteSlm

SCREEN_WATCH_PERIOD_S = 2.0  # listing the screens makes X11 probe every connector

# slmsuite's description of a screen: index, (x, y, width, height), is the main one, is in use, name
Screen = tuple[int, tuple[int, int, int, int], bool, bool, str]


class ScreenOptions(SlmOptions):
    screen: Annotated[int, Field(ge=0)] | None = None
    """Needed only if several secondary screens have the panel's shape."""
    take_main_screen: bool = False
    """Allows the pattern to cover the operator's own screen."""


def choose_screen(screens: list[Screen], options: ScreenOptions) -> int:
    """The screen asked for, or else the only secondary one of the panel's size."""

    def is_operators(screen: Screen) -> bool:
        return screen[2] or len(screens) == 1

    def has_panel_size(screen: Screen) -> bool:
        return (screen[1][3], screen[1][2]) == options.shape

    listing = "The screens are: " + "; ".join(
        f"{screen[0]}: [{screen[1][3]}, {screen[1][2]}]{' (main)' if is_operators(screen) else ''}"
        for screen in screens
    )
    if options.screen is None:
        candidates = [screen for screen in screens if has_panel_size(screen) and not is_operators(screen)]
        if len(candidates) != 1:
            raise DeviceError(
                f"{len(candidates) or 'no'} secondary screens have its shape; set screen. {listing}."
            )
        return candidates[0][0]
    chosen = next((screen for screen in screens if screen[0] == options.screen), None)
    if chosen is None:
        raise DeviceError(f"there is no screen {options.screen}. {listing}.")
    if is_operators(chosen) and not options.take_main_screen:
        raise DeviceError(
            f"screen {options.screen} is the main one, which the pattern would cover. "
            f"If that is meant, set take_main_screen = true. {listing}."
        )
    if not has_panel_size(chosen):
        raise DeviceError(
            f"screen {options.screen} does not have the shape {list(options.shape)}. {listing}."
        )
    return options.screen


class ScreenSlm(SlmsuiteSlm):
    def __init__(self, slm: Any, options: ScreenOptions, screen: Screen, clock: Clock) -> None:
        super().__init__(slm, options, Identity("SLM as a screen", serial=str(screen[4])))
        self._place = screen[1]
        self._clock = clock
        self._looked_s = clock.now()

    def display(self, panel: Greys) -> None:
        if self._slm.window.has_exit:
            raise DeviceError("its window was closed.")
        # With its screen gone, the window lives on elsewhere and would go on taking patterns.
        if self._clock.now() - self._looked_s > SCREEN_WATCH_PERIOD_S:
            if self._place not in [screen[1] for screen in self._slm.info(verbose=False)]:
                raise DeviceError("its screen was unplugged, moved or resized.")
            self._looked_s = self._clock.now()
        super().display(panel)


def connect(options: ScreenOptions, context: Context) -> ScreenSlm:
    screen_mirrored: Any = import_slmsuite("screenmirrored").ScreenMirrored
    try:
        screens = screen_mirrored.info(verbose=False)
    except Exception as error:  # slmsuite blames a missing pyglet, whatever the cause
        raise DeviceError(
            "no screens were found: there is no graphical desktop, or it lacks OpenGL."
        ) from error
    number = choose_screen(screens, options)
    slm = screen_mirrored(number, wav_um=context.wavelength_m * 1e6, pitch_um=options.pixel_um, gpu=False)
    return ScreenSlm(slm, options, screens[number], context.clock)


DRIVER = Driver(
    ScreenOptions,
    connect,
    "Connect the SLM as an extended (not duplicated) screen at its own resolution, with scaling at 100 %.",
)
