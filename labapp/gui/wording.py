"""The window's words for what the commands and the bench file call by flags and keys."""

import re

_PHRASES = {
    r"Run `labapp calibrate`,? and pass --calibration": "Calibrate it on the Bench tab",
    r"labapp calibrate --from CALIBRATION --step (\w+)": r"press “Calibrate” and redo the \1 step",
    r"with `labapp calibrate --from`": "in the wizard, starting from this file",
    r"To go on, add: --from": "They are in",
    r"`labapp check --search` asks for it on": "“Set up devices” can test it on",
    r"run `labapp check`": "press “Check all devices”",
    r"pass --simulate \S+ or set simulated = true [^.]*": "tick Simulated in “Set up devices”",
    r"`labapp calibrate`": "“Calibrate” on the Bench tab",
    r"`labapp init`": "“Set up devices” on the Bench tab",
    r"`labapp acquire --resume`": "“Resume a run” on the Acquire tab",
    r"Run `labapp reconstruct`": "Press “Reconstruct all”",
    r"`labapp (?:import|export|info)`": "the Review tab",
    r"`(labapp \w+)`": r"the command “\1”",
    r"`(\w+)` under \[(\w+)\]": r"the \1 on the \2 page of “Set up devices”",
    r" \(--resume\)|, or pass --overwrite": "",
}
_FLAG = re.compile(r"(?<![^\s(])--([a-z]+(?:-[a-z]+)*)(?![\w\\/-]|\.\w)")
_UNITS = {
    "nm": "nm",
    "um": "µm",
    "mm": "mm",
    "ms": "ms",
    "s": "s",
    "hz": "Hz",
    "c": "°C",
    "w": "W",
    "nw": "nW",
    "px": "pixels",
    "deg": "°",
    "pi": "π rad",
    "percent": "%",
    "counts": "counts",
}
_ACRONYMS = re.compile(r"\b(em|slm|na|sdk|usb|led|od|dll)\b", re.IGNORECASE)
_LABELS = {
    "cfg": "Micro-Manager configuration",
    "names": "Property names",
    "properties": "Further properties",
    "profile": "Kind of camera",
    "shape": "Size (rows, columns)",
    "object_shape": "Object's size (rows, columns)",
    "object_corner": "Object's corner (top, left)",
    "region": "Region (top, left, rows, columns)",
    "densities": "Optical densities",
    "positions": "Positions (°)",
    "fixed_filters": "Fixed filters (optical densities)",
    "reduction": "Telescope's reduction",
    "deadline_s": "Time-out of any action (s)",
    "reply_timeout_s": "Time-out of a reply (s)",
    "home": "Find home on connecting",
    "max_em_gain": "Highest EM gain",
    "settle_ms": "Settling time (ms)",
    "pick_off": "Pick-off ratio",
    "side": "Result's side (pixels)",
    "aperture": "Aperture (cycles across the window)",
    "grid": "Apertures along a side",
    "photons": "Light",
    "from": "Start from",
    "leds": "LED table",
}


def label_of(name: str) -> str:
    """Of a bench file's key, a setting that was read back, or an option."""
    if name in _LABELS:
        return _LABELS[name]
    name = re.sub(r"^filter(?=\d)", "filter_", name)
    stem, _, suffix = name.rpartition("_")
    unit = _UNITS.get(suffix) if stem else None
    words = _ACRONYMS.sub(lambda found: found[0].upper(), (stem if unit else name).replace("_", " "))
    return words[:1].upper() + words[1:] + (f" ({unit})" if unit else "")


def in_window_words(message: str) -> str:
    """Jobs advise in the command line's terms. A flag that is left becomes the name of its field."""
    for pattern, replacement in _PHRASES.items():
        message = re.sub(pattern, replacement, message)
    message = re.sub(r"\bpass (?=--)", "choose ", message)
    message = _FLAG.sub(lambda found: f"“{label_of(found[1].replace('-', '_'))}”", message)
    return re.sub(r"(?<=\. )the (?=command|Review)", "The ", message)
