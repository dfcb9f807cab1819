"""Thorlabs PM101 power meter, by SCPI over a serial port."""

import csv
import math
from collections.abc import Mapping
from statistics import fmean
from typing import Annotated

from pydantic import Field

from labapp_drivers.errors import DeviceError, MeterRangeError
from labapp_drivers.options import MeterOptions
from labapp_drivers.protocols import Identity, Setting
from labapp_drivers.registry import Driver
from labapp_drivers.serial_devices.base import SERIAL_ADVICE, SerialDevice
from labapp_drivers.serial_devices.line import BadReply, SerialOptions

ZERO_TIMEOUT_S = 30.0
_OUT_OF_RANGE_BIT, _CALIBRATION_DUE_BIT = 1 << 3, 1 << 8
_MAX_QUEUED_ERRORS = 32
_NO_SENSOR = 0
_PHOTODIODE = 1
_THERMAL_SETTLING_S = 5.0  # a thermopile follows the light within seconds
_THERMAL_READINGS = 8


class Pm101Options(SerialOptions, MeterOptions):
    baud: Annotated[int, Field(ge=300, le=4_000_000)] = 115200
    averaging_ms: Annotated[int, Field(ge=1, le=10_000)] = 100


class Pm101(SerialDevice[Pm101Options]):
    """It averages and zeroes only for a photodiode; for a thermopile the driver does both."""

    _zeroed_on_connection: int | None = None
    _is_photodiode = True
    _dark_w = 0.0

    def _identify(self) -> Identity:
        reply = self._query("*IDN?")
        fields = [field.strip() for field in reply.split(",")]
        if len(fields) != 4 or not reply.isascii():
            raise BadReply(f"garbled reply {reply[:60]!r}")
        if not fields[1].upper().startswith("PM"):
            raise DeviceError(f"{reply[:60]!r} answers, which is no Thorlabs power meter.")
        return Identity(f"{fields[0]} {fields[1]}", serial=fields[2], firmware=fields[3])

    def _set_up(self) -> None:
        """Another user's settings survive a restart, and *RST would reset the baud rate too."""
        wavelength_nm = round(self._context.wavelength_m * 1e9)
        self._errors()
        sensor, _serial, _calibrated, kind, *_ = self._sensor()
        if int(kind) == _NO_SENSOR:
            raise DeviceError("no sensor is plugged into it.")
        self._is_photodiode = int(kind) == _PHOTODIODE
        commands = [
            f"SENS:CORR:WAV {wavelength_nm}",
            "SENS:POW:UNIT W",
            "SENS:CORR 0",
            "SENS:POW:REF:STAT 0",
            "SENS:POW:RANG:AUTO 1",
        ]
        if self._is_photodiode:
            commands += ["INP:FILT 0", f"SENS:AVER {self._options.averaging_ms}"]
        for command in commands:
            self._line.send(f"{command}\n")
            if errors := self._errors():
                raise DeviceError(f"with the sensor {sensor} it refused {command}: {errors}.")
        if abs((found_nm := float(self._query("SENS:CORR:WAV?"))) - wavelength_nm) > 1:
            raise BadReply(f"it is set to {found_nm:g} nm instead of {wavelength_nm}")

    def settings(self) -> Mapping[str, Setting]:
        def read() -> Mapping[str, Setting]:
            sensor, serial, calibrated, *_ = self._sensor()
            return {
                "sensor": sensor,
                "sensor_serial": serial,
                "sensor_calibrated": calibrated,
                "wavelength_nm": float(self._query("SENS:CORR:WAV?")),
                "calibration_due": bool(int(self._query("STAT:QUES:COND?")) & _CALIBRATION_DUE_BIT),
            }

        return self._exchange(read)

    def zero(self) -> None:
        def zero() -> None:
            self._line.send("SENS:CORR:COLL:ZERO\n")
            deadline_s = self._clock.now() + ZERO_TIMEOUT_S
            while int(self._query("SENS:CORR:COLL:ZERO:STAT?")):
                if self._clock.now() > deadline_s:
                    raise DeviceError(f"zeroing did not end within {ZERO_TIMEOUT_S:g} s.")
                self._clock.sleep(0.2)
            if errors := self._errors():  # the status is 0 after a failure too
                raise DeviceError(f"zeroing failed: {errors}. Is the sensor dark?")
            self._zeroed_on_connection = self._line.connections

        if self._is_photodiode:
            self._exchange(zero)
        else:
            self._dark_w = self._settled_w()

    def read_w(self) -> float:
        return self._reading_w() if self._is_photodiode else self._settled_w() - self._dark_w

    def _settled_w(self) -> float:
        self._clock.sleep(_THERMAL_SETTLING_S)
        return fmean(self._reading_w() for _ in range(_THERMAL_READINGS))

    def _reading_w(self) -> float:
        def read() -> float:
            if self._zeroed_on_connection not in (None, self._line.connections):
                raise DeviceError("it was reconnected and may have lost its zero; zero it again.")
            power_w = float(self._query("MEAS:POW?", self._options.averaging_ms / 1e3))
            flagged = int(self._query("STAT:QUES:COND?")) & _OUT_OF_RANGE_BIT
            if flagged or not math.isfinite(power_w) or abs(power_w) > 1e30:
                raise MeterRangeError("the power is out of range.")
            return power_w

        return self._exchange(read)

    def _sensor(self) -> list[str]:
        """Name, serial number, date of calibration, type, subtype and flags."""
        return next(csv.reader([self._query("SYST:SENS:IDN?")]))

    def _query(self, command: str, takes_s: float = 0.0) -> str:
        self._line.send(f"{command}\n")
        return self._line.receive("\n", self._options.reply_timeout_s + takes_s).strip()

    def _errors(self) -> str:
        errors: list[str] = []
        while len(errors) < _MAX_QUEUED_ERRORS and int((reply := self._query("SYST:ERR?")).split(",")[0]):
            errors.append(reply)
        return "; ".join(errors)


DRIVER = Driver(
    Pm101Options,
    Pm101.connect,
    f"{SERIAL_ADVICE} It must be a model with RS-232 or UART: a USB-only meter has no serial port.",
    probe=Pm101.probe,
)
