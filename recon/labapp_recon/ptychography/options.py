"""The ptychographic methods' names and settings. Imports nothing heavy."""

import math
from dataclasses import dataclass
from pathlib import Path

from labapp_recon.errors import LabError
from labapp_recon.options import MAX_ITERATIONS

DEEP_METHODS = ("deep-ptych", "deep-ptych-plus", "deep-ptych-plus-tv")
BASELINES = ("iera", "copram", "masked-fit")
METHODS = (*BASELINES, "epry", *DEEP_METHODS)
MIN_TILE_PX, MAX_TILE_PX = 64, 1024
WORST_RESIDUAL = 0.05  # beyond what the noise accounts for; a result with more is flagged
MAX_UPSAMPLING = 16

# What each does to a (row, column) pair. Each couple differs only in the phase's sign.
LED_AXES = {
    "as-given": ((1, 0), (0, 1)),
    "flip-both": ((-1, 0), (0, -1)),
    "flip-rows": ((-1, 0), (0, 1)),
    "flip-columns": ((1, 0), (0, -1)),
    "swap": ((0, 1), (1, 0)),
    "swap-flip-both": ((0, -1), (-1, 0)),
    "swap-flip-rows": ((0, -1), (1, 0)),
    "swap-flip-columns": ((0, 1), (-1, 0)),
}


@dataclass(frozen=True)
class PtychographyOptions:
    """No `method` means `epry` for a microscope; else `deep-ptych-plus` with a `model`, or `masked-fit`."""

    method: str | None = None
    model: Path | None = None
    iterations: int | None = None
    smoothing: float = 1.0  # times the weight of the total variation
    published: bool = False  # the paper's optimiser and weights
    polynomial: bool = False
    led_axes: str | None = None  # None: found from the frames
    fixed_leds: bool = False
    upsampling: int | None = None
    tile_px: int = 256

    def __post_init__(self) -> None:
        if self.method is not None and self.method not in METHODS:
            raise LabError(
                f"{self.method!r} is not a method for ptychography. Choose one of {', '.join(METHODS)}."
            )
        if self.led_axes is not None and self.led_axes not in LED_AXES:
            raise LabError(f"Unknown LED axes {self.led_axes!r}. Choose one of {', '.join(LED_AXES)}.")
        for name, value, least, most in (
            ("Iterations", self.iterations, 1, MAX_ITERATIONS),
            ("The upsampling", self.upsampling, 1, MAX_UPSAMPLING),
            ("A tile's side", self.tile_px, MIN_TILE_PX, MAX_TILE_PX),
        ):
            if value is not None and not least <= value <= most:
                raise LabError(f"{name} must be {least} to {most}, not {value}.")
        if not 0 <= self.smoothing < math.inf:
            raise LabError(f"Smoothing must be 0 or more, not {self.smoothing}.")

    def method_for(self, microscope: bool) -> str:
        """The method that this request means, once every option is known to apply to it."""
        deep = self.model or self.published or self.polynomial
        name = self.method or ("epry" if microscope else "deep-ptych-plus" if deep else "masked-fit")
        if microscope and name != "epry":
            raise LabError(f"{name} is for aperture scans of real-valued images. LED-array stacks take epry.")
        if deep and name not in DEEP_METHODS:
            raise LabError(f"--model, --published and --polynomial apply only to {', '.join(DEEP_METHODS)}.")
        if self.smoothing != 1 and name != "deep-ptych-plus-tv":
            raise LabError("In ptychography, --smoothing applies only to deep-ptych-plus-tv.")
        tiled = self.tile_px != PtychographyOptions.tile_px
        if not microscope and (self.led_axes or self.fixed_leds or self.upsampling or tiled):
            raise LabError(
                "--led-axes, --fixed-leds, --upsampling and --tile apply only to LED-array stacks."
            )
        return name
