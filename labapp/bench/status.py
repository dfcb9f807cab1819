"""The state of a held bench, as its indicators show it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class BenchStatus:
    """None stands for unknown."""

    devices: tuple[str, ...] = ()  # those that are connected
    in_use: bool = False
    em_gain: float | None = None
    beam_open: bool | None = None
    stopping: bool = False  # being made safe
    fault: str = ""  # why it could not be

    def __str__(self) -> str:
        if self.fault:
            return f"NOT SAFE: {self.fault} Block the beam by hand."
        if self.stopping:
            return "Cutting the EM gain and closing the shutter…"
        if not self.devices:
            return "Connecting…" if self.in_use else "No bench is connected."
        if self.em_gain is None:
            gain = "The camera is not connected"
        else:
            gain = f"EM gain {self.em_gain:g}" if self.em_gain > 1 else "EM gain off"
        beam = {True: "beam on", False: "beam blocked", None: "the beam may be on"}[self.beam_open]
        return f"{gain}; {beam}."
