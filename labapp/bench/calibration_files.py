"""The files that a calibration leaves: the record, its report, and the steps done so far."""

from collections.abc import Iterable
from pathlib import Path

from labapp.files import StrPath, atomic_output, check_output, unused_path
from labapp_calibration.record import Calibration
from labapp_recon.errors import LabError


def report_beside(output: Path) -> Path:
    return output.with_name(f"{output.stem}-report.html")


def write_report(
    record: Calibration, path: Path, overwrite: bool, inputs: Iterable[StrPath | None] = ()
) -> None:
    from labapp_calibration.report import report_html  # matplotlib is slow to import

    with atomic_output(path, overwrite, inputs) as scratch:
        scratch.write_text(report_html(record), "utf-8")


class CalibrationFiles:
    """Refuses at once an output that could not be written at the end."""

    def __init__(
        self,
        output: Path,
        report: StrPath | None = None,
        overwrite: bool = False,
        start_from: StrPath | None = None,
        inputs: tuple[object, ...] = (),
    ) -> None:
        check_output(output, overwrite, (*inputs, start_from))
        self.output, self._overwrite = output, overwrite
        self.report = report_beside(output) if report is None else Path(report)
        if self.report.resolve() == output.resolve():
            raise LabError("The calibration and its report need different names.")
        check_output(self.report, overwrite, (*inputs, start_from))
        usual = output.with_stem(f"{output.stem}-unfinished")
        resumed = start_from is not None and Path(start_from).resolve() == usual.resolve()
        self.unfinished = usual if resumed else unused_path(usual)
        self._kept = resumed

    def keep(self, record: Calibration) -> None:
        """So that a mistake or a crash costs only the step that it happens in."""
        _write(record, self.unfinished, overwrite=self._kept)
        self._kept = True

    def advise(self, error: LabError) -> None:
        if self._kept:
            error.add_note(f"The steps before it are saved. To go on, add: --from {self.unfinished}")

    def save(self, record: Calibration) -> None:
        _write(record, self.output, self._overwrite)
        if self._kept:
            self.unfinished.unlink(missing_ok=True)
        write_report(record, self.report, self._overwrite)


def _write(record: Calibration, path: Path, overwrite: bool) -> None:
    with atomic_output(path, overwrite) as scratch:
        scratch.write_text(record.to_json(), "utf-8")
