"""Asks for what a file from elsewhere does not say."""

from pathlib import Path
from typing import Any

from PyQt6.QtWidgets import QCheckBox, QComboBox, QDialog, QLineEdit, QVBoxLayout, QWidget

from labapp.gui.fields import Form, PathField, button, number, plain_label, row, whole_number


class ImportDialog(QDialog):
    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("Import frames")
        self.setMinimumWidth(480)
        self.file = Path()
        self.heading = plain_label()
        self.bench_box = QCheckBox("They were taken on the bench in use")
        self.units = QComboBox()
        self.array = QLineEdit()
        self.units.addItems(["counts", "photons"])
        self.wavelength, self.pixel = number(100, 20_000, 632.8, "nm"), number(0, 1000, 0, "µm", 4)
        self.distance = QLineEdit()
        self.medium = number(1, 4, 1, "", 3)
        self.aperture = number(0, 1.99, 0, "", 3)
        self.aperture.setSpecialValueText("not stated")
        self.source = QLineEdit()
        self.source.setPlaceholderText("a plane wave")
        self.pixel.setSpecialValueText("as the file says")
        self.distance.setPlaceholderText("autofocus")
        self.dark, self.background = PathField("", "All (*)"), PathField("", "All (*)")
        self.frame_axis = whole_number(-1, 9, -1, "", "automatic")
        self.channel = whole_number(-1, 99, -1, "", "the only one")
        self.gamma = number(0, 10, 0, "", 2)
        self.gamma.setSpecialValueText("as the file says")
        form, optics = Form(), Form()
        optics.add("Wavelength", self.wavelength, "In vacuum")
        optics.add("Pixel", self.pixel, "Its size at the specimen")
        optics.add(
            "Defocus",
            self.distance,
            "Such as 22.3 mm; negative before the focus. Several planes: 55 um, -45 um",
        )
        optics.add("Medium's index", self.medium, "1 for air, 1.33 for water")
        optics.add("NA", self.aperture, "Optional: the objective's numerical aperture")
        optics.add(
            "Point source", self.source, "Its distance from the specimen. The pixel is then the sensor's"
        )
        optics.add("Background", self.background, "Optional: frames with no specimen")
        form.add("Dark frames", self.dark, "Optional: frames with no light")
        form.add("Units", self.units, "Photons means dark-corrected and scaled")
        form.add("Dataset", self.array, "If a file holds several; for a folder, a pattern: cell_*")
        form.add("Frame axis", self.frame_axis, "Counted from 0. Needed only if the shape leaves it open")
        form.add("Channel", self.channel, "Counted from 0")
        form.add("Gamma", self.gamma, "Of the stored values; 1 takes them as they are")
        self.bench_box.toggled.connect(optics.setDisabled)
        self.go = button("Import", "Make a dataset of them, in the runs' folder", self.accept)
        layout = QVBoxLayout(self)
        for widget in (
            self.heading,
            self.bench_box,
            optics,
            form,
            row(self.go, button("Cancel", "", self.reject)),
        ):
            layout.addWidget(widget)

    def ask(self, file: Path, problem: str = "") -> None:
        self.file = file
        self.heading.setText(problem or f"{file.name} is not a labapp file. How were its frames taken?")
        self.open()

    @property
    def on_bench(self) -> bool:
        return self.bench_box.isChecked()

    def method_options(self) -> dict[str, Any]:
        return {}

    def options(self) -> dict[str, Any]:
        """As the command line takes them."""
        options: dict[str, Any] = {
            "dark": self.dark.text,
            "units": self.units.currentText(),
            "gamma": self.gamma.value() or None,
            "dataset": self.array.text().strip(),
        }
        for name, box in (("frame_axis", self.frame_axis), ("channel", self.channel)):
            options[name] = box.value() if box.value() >= 0 else None
        if self.bench_box.isChecked():
            return options
        return options | {
            "wavelength": f"{self.wavelength.value()}nm",
            "pixel": f"{self.pixel.value()}um" if self.pixel.value() else None,
            "distance": self.distance.text().strip() or "auto",
            "background": self.background.text,
            "medium_index": self.medium.value(),
            "na": self.aperture.value() or None,
            "source_distance": self.source.text().strip(),
        }
