"""The simulated serial instruments: each answers the bytes that its real counterpart does."""

import re
from abc import ABC, abstractmethod

from labapp_drivers.simulated.faults import Fault
from labapp_drivers.simulated.scene import Scene

_BAD_COMMAND, _OVER_RANGE, _READING_READY = 2, 8, 128  # the 1830-C's status bits


class Firmware(ABC):
    request: re.Pattern[str]  # one whole request, with the command as group 1
    busy_reply = ""

    def __init__(self, scene: Scene, name: str) -> None:
        self.scene, self.name = scene, name

    @abstractmethod
    def answer(self, command: str) -> str: ...

    def _misses_its_target(self) -> bool:
        return self.scene.faults.take(self.name, Fault.WRONG_MOVE) is not None


class _ElliptecFirmware(Firmware):
    _description: str

    def __init__(self, scene: Scene, name: str, address: str) -> None:
        super().__init__(scene, name)
        self._address = address
        self.request = re.compile(f"{address}(in|gs|gp|fw|bw|ho[01]|ma[0-9A-F]{{8}})")
        self.busy_reply = f"{address}GS09\r\n"

    def answer(self, command: str) -> str:
        if command == "in":
            reply = f"IN{self._description}"
        elif command == "gs":
            reply = "GS00"
        elif command == "gp" or self._move(command):
            reply = f"PO{self._pulses() % 2**32:08X}"
        else:
            reply = "GS03"
        return f"{self._address}{reply}\r\n"

    @abstractmethod
    def _pulses(self) -> int: ...

    @abstractmethod
    def _move(self, command: str) -> bool: ...


class Ell14(_ElliptecFirmware):
    _description = "0E" + "00000000" + "2020" + "1501" + "0168" + "00023000"
    _PULSES_PER_DEG = 0x23000 / 360

    def __init__(self, scene: Scene, name: str, address: str, index: int) -> None:
        super().__init__(scene, name, address)
        self._index = index

    def _pulses(self) -> int:
        return round(self.scene.filter_drives[self._index] % 360 * self._PULSES_PER_DEG)

    def _move(self, command: str) -> bool:
        if command[:2] not in ("ma", "ho"):
            return False
        pulses = 0 if command[:2] == "ho" or self._misses_its_target() else int(command[2:], 16)
        positions = self.scene.layout.filters.stages[self._index].positions
        middle = (positions[0] + positions[-1]) / 2
        angle_deg = middle + (pulses / self._PULSES_PER_DEG - middle + 180) % 360 - 180
        self.scene.clock.sleep(0.05 + abs(angle_deg - self.scene.filter_drives[self._index]) / 430)
        self.scene.move_filter(self._index, angle_deg)
        return True


class Ell6(_ElliptecFirmware):
    _description = "06" + "00000000" + "2020" + "1501" + "001F" + "00000000"

    def __init__(self, scene: Scene, name: str, address: str, open_slot: int) -> None:
        super().__init__(scene, name, address)
        self._opens_forwards = open_slot == 2

    def _pulses(self) -> int:
        return 0x1F if self.scene.beam_open == self._opens_forwards else 0

    def _move(self, command: str) -> bool:
        if command not in ("fw", "bw"):
            return False
        self.scene.clock.sleep(0.1)
        if not self._misses_its_target():
            self.scene.set_beam((command == "fw") == self._opens_forwards)
        return True


class Fw102c(Firmware):
    request = re.compile(r"([^\r]*)\r")

    def __init__(self, scene: Scene, name: str, index: int) -> None:
        super().__init__(scene, name)
        self._index = index
        self._slots = len(scene.layout.filters.stages[index].positions)
        self._settings = {"sensors": "1", "speed": "1", "trig": "0", "pcount": str(self._slots)}

    def answer(self, command: str) -> str:
        return f"{command}\r{self._reply(command)}> "

    def _reply(self, command: str) -> str:
        key, _, value = command.partition("=")
        if command == "*idn?":
            return "THORLABS FW102C/FW212C Filter Wheel version 1.04\r"
        if command == "pos?":
            return f"{self.scene.filter_drives[self._index]:.0f}\r"
        if command.endswith("?") and command[:-1] in self._settings:
            return f"{self._settings[command[:-1]]}\r"
        if key == "pos":
            if not (value.isdigit() and 1 <= int(value) <= self._slots):
                return "Command error CMD_ARG_INVALID\n"
            self.scene.clock.sleep(1.0)
            self.scene.move_filter(self._index, 1.0 if self._misses_its_target() else float(value))
        elif key in self._settings:
            self._settings[key] = value
        else:
            return "Command error CMD_NOT_DEFINED\n"
        return ""


class _Meter(Firmware):
    request = re.compile(r"([^\n]*)\n")
    _zero_w = 0.0

    def _read_w(self) -> float:
        self.scene.clock.sleep(0.1)
        return self.scene.meter_reading_w() - self._zero_w


class Pm101Firmware(_Meter):
    _SETTERS = (
        "SENS:POW:UNIT",
        "SENS:CORR",
        "SENS:POW:REF:STAT",
        "SENS:POW:RANG:AUTO",
        "INP:FILT",
        "SENS:AVER",
    )

    def __init__(self, scene: Scene, name: str) -> None:
        super().__init__(scene, name)
        self._errors: list[str] = []
        self._constants = {
            "*IDN?": "Simulated,PM101,SIMULATED,1.4.0",
            "SYST:SENS:IDN?": '"S120C","SIMULATED","1-JAN-2020",1,18,33',
            "SENS:CORR:WAV?": "1064",
            "SENS:CORR:COLL:ZERO:STAT?": "0",
            "STAT:QUES:COND?": "0",
        }

    def answer(self, command: str) -> str:
        header, _, value = command.upper().partition(" ")
        if header in self._constants:
            return f"{self._constants[header]}\n"
        if header == "MEAS:POW?":
            power_w = self._read_w()
            return f"{9.9e37 if power_w > self.scene.truth.meter.range_w else power_w:.6E}\n"
        if header == "SYST:ERR?":
            return (self._errors.pop(0) if self._errors else '0,"No error"') + "\n"
        if header == "SENS:CORR:WAV":
            self._constants["SENS:CORR:WAV?"] = value
        elif header == "SENS:CORR:COLL:ZERO":
            self._zero_w = self.scene.meter_zero_w()
        elif header not in self._SETTERS:
            self._errors.append('-113,"Undefined header"')
        return ""


class Newport1830cFirmware(_Meter):
    def __init__(self, scene: Scene, name: str) -> None:
        super().__init__(scene, name)
        self._settings = {"W": 1064, "U": 3, "R": 4, "F": 2, "Z": 0, "A": 0, "G": 1, "L": 0}
        self._status = 0

    def answer(self, command: str) -> str:
        key, value = command[:1], command[1:]
        if command == "D?":
            power_w = self._read_w()
            self._status |= _OVER_RANGE * (power_w > self.scene.truth.meter.range_w)
            return f"{power_w:+.4E}\n"
        if command == "Q?":
            status = self._status
            self._status = 0
            return f"{status | _READING_READY}\n"
        if key in self._settings and value == "?":
            return f"{self._settings[key]}\n"
        if key in self._settings and value.isdigit():
            self._settings[key] = int(value)
            if key == "Z":
                self._zero_w = self.scene.meter_zero_w() * int(value)
        else:
            self._status |= _BAD_COMMAND
        return ""
