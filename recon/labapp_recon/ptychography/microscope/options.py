"""The settings of `epry` for an LED array."""

from dataclasses import dataclass

from labapp_recon.errors import LabError

MIN_TILE_PX, MAX_TILE_PX = 64, 1024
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
class EpryOptions:
    iterations: int | None = None
    led_axes: str | None = None  # None: found from the frames
    fixed_leds: bool = False
    upsampling: int | None = None
    tile_px: int = 256

    def __post_init__(self) -> None:
        if self.led_axes is not None and self.led_axes not in LED_AXES:
            raise LabError(f"Unknown LED axes {self.led_axes!r}. Choose one of {', '.join(LED_AXES)}.")
        if self.upsampling is not None and not 1 <= self.upsampling <= MAX_UPSAMPLING:
            raise LabError(f"The upsampling must be 1 to {MAX_UPSAMPLING}, not {self.upsampling}.")
        if not MIN_TILE_PX <= self.tile_px <= MAX_TILE_PX:
            raise LabError(f"A tile's side must be {MIN_TILE_PX} to {MAX_TILE_PX}, not {self.tile_px}.")
