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
        self.on_bench = QCheckBox("They were taken on the bench in use")
        self.units = QComboBox()
        self.array = QLineEdit()
        self.units.addItems(["counts", "photons"])
        self.wavelength, self.pixel = number(100, 20_000, 632.8, "nm"), number(0, 1000, 0, "µm", 4)
        self.distance, self.medium = number(0, 1e5, 0, "mm", 3), number(1, 4, 1, "", 3)
        self.pixel.setSpecialValueText("as the file says")
        self.distance.setSpecialValueText("autofocus")
        self.before_focus = QCheckBox("before the focus")
        self.dark, self.background = PathField("", "All (*)"), PathField("", "All (*)")
        self.frame_axis = whole_number(-1, 9, -1, "", "automatic")
        self.channel = whole_number(-1, 99, -1, "", "the only one")
        form, optics = Form(), Form()
        optics.add("Wavelength", self.wavelength, "In vacuum")
        optics.add("Pixel", self.pixel, "Its size at the specimen")
        optics.add(
            "Defocus", row(self.distance, self.before_focus), "From the specimen's image to the camera"
        )
        optics.add("Medium's index", self.medium, "1 for air, 1.33 for water")
        optics.add("Background", self.background, "Optional: frames with no specimen")
        form.add("Dark frames", self.dark, "Optional: frames with no light")
        form.add("Units", self.units, "Photons means dark-corrected and scaled")
        form.add("Array (--dataset)", self.array, "Needed only if a MATLAB or HDF5 file holds several")
        form.add("Frame axis", self.frame_axis, "Counted from 0. Needed only if the shape leaves it open")
        form.add("Channel", self.channel, "Counted from 0")
        self.on_bench.toggled.connect(optics.setDisabled)
        self.go = button("Import", "Make a dataset of them, in the runs' folder", self.accept)
        layout = QVBoxLayout(self)
        for widget in (
            self.heading,
            self.on_bench,
            optics,
            form,
            row(self.go, button("Cancel", "", self.reject)),
        ):
            layout.addWidget(widget)

    def ask(self, file: Path, problem: str = "") -> None:
        self.file = file
        self.heading.setText(problem or f"{file.name} is not a labapp file. How were its frames taken?")
        self.open()

    def request(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """As `import_frames` takes it, and as the command line does."""
        shared: dict[str, Any] = {"dark": self.dark.text or None, "units": self.units.currentText()}
        shared["dataset"] = self.array.text().strip() or None
        for name, box in (("frame_axis", self.frame_axis), ("channel", self.channel)):
            shared[name] = box.value() if box.value() >= 0 else None
        if self.on_bench.isChecked():
            return shared, shared.copy()
        shared |= {"background": self.background.text or None, "medium_index": self.medium.value()}
        wavelength_nm, pixel_um = self.wavelength.value(), self.pixel.value()
        distance_mm = -self.distance.value() if self.before_focus.isChecked() else self.distance.value()
        numbers = {
            "wavelength_m": wavelength_nm / 1e9,
            "pixel_m": pixel_um / 1e6 or None,
            "distance_m": distance_mm / 1e3 or "auto",
        }
        typed = {"wavelength": f"{wavelength_nm}nm", "pixel": f"{pixel_um}um" if pixel_um else None}
        return shared | numbers, typed | {"distance": f"{distance_mm}mm" if distance_mm else "auto"} | shared
