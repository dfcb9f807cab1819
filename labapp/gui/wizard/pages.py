"""The wizard's pages. Each shows a part of the record, and holds no state that the record does."""

from PyQt6.QtWidgets import (
    QCheckBox,
    QHBoxLayout,
    QPushButton,
    QRadioButton,
    QSizePolicy,
    QVBoxLayout,
    QWidget,
)

from labapp.bench_file import BenchConfig
from labapp.gui.fields import plain_label
from labapp.gui.wizard.plots_view import PlotsView
from labapp.gui.wizard.widgets import Banner, FactsView
from labapp.modalities import bench_modality
from labapp_calibration.plots import plots_of
from labapp_calibration.record import Calibration
from labapp_calibration.steps.catalogue import Step
from labapp_calibration.steps.session import Choices
from labapp_calibration.summary import bench_facts, findings, reach_facts, uncertainty_budget


class Page(QWidget):
    def __init__(self, title: str, instructions: str) -> None:
        super().__init__()
        self.title = title
        self.banner = Banner()
        self.facts = FactsView()
        heading = plain_label(title)
        heading.setStyleSheet("font-size: 14pt; font-weight: bold;")
        self.column = QVBoxLayout(self)
        self.column.setContentsMargins(6, 0, 0, 0)
        for widget in (heading, plain_label(instructions), self.banner):
            self.column.addWidget(widget)

    def is_done(self, record: Calibration) -> bool:
        return True

    def present(self, record: Calibration) -> None:
        raise NotImplementedError


class BenchPage(Page):
    def __init__(self) -> None:
        super().__init__(
            "Bench",
            "These steps measure the camera, the light, the geometry and the SLM, in a few minutes. From an "
            "earlier calibration, redo only the steps that need it. Its own file is never changed.",
        )
        self.open_button = QPushButton("Start from another file…")
        self.afresh_button = QPushButton("Start afresh")
        self.origin = plain_label()
        row = QHBoxLayout()
        row.addWidget(self.afresh_button)
        row.addWidget(self.open_button)
        row.addWidget(self.origin, 1)
        self.column.insertLayout(2, row)
        self.column.addWidget(self.facts)

    def present(self, record: Calibration) -> None:
        self.banner.say("passed", "Every device is connected.")
        self.facts.set_facts(bench_facts(record))


class StepPage(Page):
    def __init__(self, step: Step, config: BenchConfig) -> None:
        super().__init__(step.title, step.instructions)
        self.step = step
        self.plots = PlotsView()
        self.facts.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Ignored)
        self.plots.setMinimumHeight(290)
        self.facts.setMinimumHeight(100)
        self.column.addWidget(self.plots, 7)
        self.column.addWidget(self.facts, 3)

    def choices(self) -> Choices:
        return Choices()

    def is_done(self, record: Calibration) -> bool:
        return self.step.name in record.verdicts

    def present(self, record: Calibration) -> None:
        self.banner.hide()
        if verdict := record.verdicts.get(self.step.name):
            when = f"Measured {verdict.measured.astimezone():%Y-%m-%d %H:%M}."
            self.banner.say(verdict.outcome, f"{verdict.outcome.capitalize()}. {verdict.reason} {when}")
        self.plots.set_plots(plots_of(self.step.name, record), bool(record.bench.simulated_roles))
        self.facts.set_facts(findings(self.step.name, record))


class MeterPage(StepPage):
    def __init__(self, step: Step, config: BenchConfig) -> None:
        super().__init__(step, config)
        self.use_meter = QCheckBox("Use the meter. Without it, nothing checks the camera's own scale.")
        self.use_meter.setChecked(config.layout.meter is not None)
        self.use_meter.setEnabled(config.layout.meter is not None)
        self.column.insertWidget(2, self.use_meter)

    def choices(self) -> Choices:
        return Choices(use_meter=self.use_meter.isChecked())


class GeometryPage(StepPage):
    def __init__(self, step: Step, config: BenchConfig) -> None:
        super().__init__(step, config)
        self.before = QRadioButton(
            "Before the focus: the camera is nearer the last lens than the sharp image"
        )
        self.after = QRadioButton("After the focus: it is further away")
        self._check_side(config.geometry.distance_m)
        self.column.insertWidget(2, self.before)
        self.column.insertWidget(3, self.after)

    def choices(self) -> Choices:
        return Choices(camera_side="before" if self.before.isChecked() else "after")

    def present(self, record: Calibration) -> None:
        super().present(record)
        if record.alignment is not None:
            self._check_side(record.geometry.distance_m)

    def _check_side(self, distance_m: float) -> None:
        (self.before if distance_m < 0 else self.after).setChecked(True)


class SummaryPage(Page):
    def __init__(self) -> None:
        super().__init__("Summary", "Save writes the calibration and a printable report beside it.")
        self.column.addWidget(self.facts)

    def present(self, record: Calibration) -> None:
        warnings = [verdict.reason for verdict in record.verdicts.values() if verdict.outcome != "passed"]
        self.banner.say("warning" if warnings else "passed", "\n".join(warnings) or "Every step passed.")
        heading = {"": "", "UNCERTAINTY OF A PHOTON LEVEL (one sigma)": ""}
        self.facts.set_facts(reach_facts(record) | heading | uncertainty_budget(record))


def step_page(step: Step, config: BenchConfig) -> StepPage:
    """Only a step that asks the operator to choose something needs a page of its own kind."""
    return {
        "meter": MeterPage,
        "geometry": StepPage if bench_modality(config).scanning else GeometryPage,
    }.get(step.name, StepPage)(step, config)
