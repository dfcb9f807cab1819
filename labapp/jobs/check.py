"""Connects to every device of a bench and reports on all of them. Nobody is asked."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from labapp.bench.bug_report import write_bug_report
from labapp.bench_file import BenchConfig
from labapp.benches import connect_devices
from labapp.files import check_output
from labapp.jobs.requests.bench import CheckBench
from labapp_drivers.errors import DeviceError, Failure
from labapp_drivers.guard import Guard
from labapp_drivers.layout import describe_device
from labapp_drivers.operator import Nobody
from labapp_drivers.options import CameraOptions
from labapp_drivers.protocols import Camera
from labapp_drivers.registry import Context, find_driver, role_of
from labapp_drivers.saturation import is_saturated
from labapp_drivers.serial_devices.line import SerialOptions, available_ports
from labapp_recon.precision import device_name


@dataclass
class BenchReport:
    ports: dict[str, str]
    compute_device: str
    devices: dict[str, dict[str, Any]] = field(default_factory=dict)  # those that work
    warnings: list[str] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)


def run(request: CheckBench) -> BenchReport:
    config = request.config()
    bug_report = None if request.report is None else Path(request.report)
    if bug_report:
        check_output(bug_report, request.overwrite, [config.source])
    return check_bench(config, request.search, bug_report, request.overwrite)


def check_bench(
    config: BenchConfig, search_ports: bool = False, bug_report: Path | None = None, overwrite: bool = False
) -> BenchReport:
    """`search_ports` asks on every free port for each serial device that did not connect."""
    report = BenchReport({} if config.is_simulated else available_ports(), device_name())
    properties: dict[str, Mapping[str, str]] = {}
    with connect_devices(config, seed=0, operator=Nobody()) as connections:
        for name, guard in connections.guards.items():
            options = config.devices[name]
            try:
                if bug_report:
                    properties[name] = guard.call(lambda device: getattr(device, "all_properties", dict)())
                facts = describe_device(guard, options)
                if isinstance(options, CameraOptions):
                    report.warnings += _camera_warnings(guard, options, facts["settings"])
                if name == "meter" and not guard.manual:
                    facts["settings"]["reading_w"] = guard.call(lambda meter: meter.read_w())
                report.devices[name] = facts
            except DeviceError as error:
                cause = str(error).removeprefix(f"{guard.label}: ")
                advice = find_driver(role_of(name), options.driver).advice
                report.failures.append(Failure(name, options.driver, cause, advice))
        for failure in connections.failures:
            found = _port_advice(failure.device, config, report, connections.context, search_ports)
            report.failures.append(replace(failure, advice=found or failure.advice))
        traffic = list(connections.context.lines.traffic)
    if bug_report:
        write_bug_report(bug_report, config, asdict(report) | {"properties": properties}, traffic, overwrite)
    return report


def _camera_warnings(guard: Guard[Camera], options: CameraOptions, settings: Mapping[str, Any]) -> list[str]:
    frame = guard.call(lambda camera: camera.snap(), takes_s=options.exposure_ms / 1e3)
    saturation_counts = guard.call(lambda camera: camera.saturation_counts())
    temperature_c = guard.call(lambda camera: camera.temperature_c())
    warnings = []
    if np.mean(frame == 0) > 0.001:
        warnings.append("Pixels read 0, so the noise is clipped. Raise Offset under [camera.properties].")
    if saturation_counts < 1023:
        warnings.append("The camera gives 8-bit frames, too coarse for weak light.")
    if is_saturated(frame, saturation_counts):
        warnings.append("The camera is saturated even without EM gain.")
    if absent := settings.get("readout_not_offered"):
        warnings.append(
            f"The camera does not offer {absent}. If it has such a setting under another name, fix that "
            "under [camera.properties], or a calibration will not notice its change."
        )
    wanted_c = settings.get("temperature_set_point_c")
    if wanted_c is None and options.temperature_c is not None:
        warnings.append("The camera's temperature cannot be set, so temperature_c has no effect.")
    if temperature_c is not None and wanted_c is not None and abs(temperature_c - wanted_c) > 2:
        warnings.append(
            f"The camera is at {temperature_c:.0f} C, not yet at {wanted_c:.0f} C. Jobs wait for it."
        )
    return warnings


def _port_advice(name: str, config: BenchConfig, report: BenchReport, context: Context, search: bool) -> str:
    options = config.devices[name]
    driver = find_driver(role_of(name), options.driver)
    if not isinstance(options, SerialOptions) or driver.probe is None:
        return ""
    if not report.ports:
        return "This computer has no serial ports. Plug the device in, and install its USB driver."
    if not search:
        return f"{driver.advice} `labapp check --search` asks for it on {', '.join(report.ports)}."
    # Only devices that have an address can share a port.
    taken = {
        other.port.upper()
        for other in map(config.devices.get, report.devices)
        if isinstance(other, SerialOptions)
        and not (hasattr(other, "address") and hasattr(options, "address"))
    }
    answers = []
    for port in report.ports:
        if port.upper() not in taken:
            with suppress(DeviceError):
                answers.append(f'{driver.probe(port, options, context)} answers: set port = "{port}".')
    return " ".join(answers) or f"It answers on none of {', '.join(report.ports)}. {driver.advice}"
