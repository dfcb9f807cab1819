"""The fields that describe frames from elsewhere. Each is one option of `labapp import`."""

from typing import Any

from PyQt6.QtCore import pyqtSignal
from PyQt6.QtWidgets import QCheckBox, QComboBox, QDoubleSpinBox, QLineEdit, QSpinBox, QWidget

from labapp.gui.fields import Form, PathField, number, whole_number
from labapp.gui.wording import label_of

HOLOGRAMS, LED_STACK, BENCH = (
    "Holograms or defocused frames",
    "An LED array's stack",
    "Frames of the bench in use",
)
_ANY = (HOLOGRAMS, LED_STACK, BENCH)
_UNITS = {
    HOLOGRAMS: ("counts", "photons"),
    BENCH: ("counts", "photons"),
    LED_STACK: ("", "intensities", "amplitudes"),
}
_GRID = ("led_grid", "led_pitch", "led_order", "led_centre")
_OF_THE_FILES = ("background", "dark", "dataset", "frame_axis", "channel", "gamma")


def _text(example: str) -> QLineEdit:
    entry = QLineEdit()
    entry.setPlaceholderText(example)
    return entry


def _optional(most: float, unit: str, decimals: int, meaning: str) -> QDoubleSpinBox:
    box = number(0, most, 0, unit, decimals)
    box.setSpecialValueText(meaning)
    return box


class ImportForm(Form):
    changed = pyqtSignal(str)  # the option's name

    def __init__(self) -> None:
        super().__init__()
        self.kind = QComboBox()
        self.kind.addItems(_ANY)
        self.wavelength = number(100, 20_000, 632.8, "nm")
        self.pixel = _optional(1000, "µm", 4, "as the file says")
        self.distance = _text("by autofocus")
        self.aperture = _optional(1.99, "", 3, "not stated")
        self.leds = PathField("", "Tables (*.csv *.txt *.tsv *.xlsx);;All (*)")
        self.leds.entry.setPlaceholderText("or describe a grid")
        self.defocus = _text("in focus")
        self.from_defocus = QCheckBox("Start the reconstruction from this defocus")
        self.units = QComboBox()
        self.crop = _text("the whole frame")
        self.background = PathField("", "All (*)")
        self.dark = PathField("", "All (*)")
        order = QComboBox()
        order.addItems(["raster", "snake", "spiral"])
        self.fields: dict[str, QWidget] = {}
        self._kinds: dict[str, tuple[str, ...]] = {}
        self.add("", self.kind)
        optical = (HOLOGRAMS, LED_STACK)
        self._offer(optical, "wavelength", self.wavelength, "In vacuum")
        self._offer(
            optical,
            "pixel",
            self.pixel,
            "At the specimen; with a point source or a magnification, the camera's",
        )
        self._offer(
            (HOLOGRAMS,),
            "distance",
            self.distance,
            "Such as 22.3 mm; negative before the focus. Several planes: 55 um, -45 um",
        )
        self._offer(optical, "na", self.aperture, "The objective's numerical aperture")
        self._offer((HOLOGRAMS,), "medium_index", number(1, 4, 1, "", 3), "1 for air, 1.33 for water")
        self._offer(
            (HOLOGRAMS,), "source_distance", _text("a plane wave"), "From a point source to the specimen"
        )
        for name, widget, tip in (
            ("magnification", _optional(1000, "×", 2, "not needed"), "Only if the pixel is the camera's"),
            (
                "leds",
                self.leds,
                "Each LED's direction or position. The manual's page on LED arrays names the columns",
            ),
            ("led_grid", _text("such as 15 x 15"), "Rows by columns"),
            ("led_pitch", _text("such as 4 mm"), "From one LED to the next"),
            ("led_order", order, "In which they were lit"),
            (
                "led_centre",
                _text("on the axis"),
                "The grid's middle off the axis, along rows and columns: 0.35 mm, 0 mm",
            ),
            (
                "led_height",
                _text("such as 90 mm"),
                "From the LEDs to the specimen. A table of directions needs none",
            ),
            ("defocus", self.defocus, "For the preview. Unless told below, the reconstruction finds its own"),
        ):
            self._offer((LED_STACK,), name, widget, tip)
        self.add(
            "", self.from_defocus, "Needed only beyond 300 µm. Each tile then keeps to this pupil at first"
        )
        self._offer(
            _ANY, "units", self.units, "Photons are dark-corrected and scaled. Amplitudes are square roots"
        )
        self._offer(
            optical, "region", self.crop, "Rows, then columns: 280:720, 225:665. Or use the Crop tool", "Crop"
        )
        self._offer((HOLOGRAMS,), "background", self.background, "Optional: frames with no specimen")
        self._offer(_ANY, "dark", self.dark, "Optional: frames with no light")
        self._offer(
            (BENCH,), "em_gain", _optional(10_000, "×", 0, "found from the frames"), "The camera's setting"
        )
        self._offer(
            _ANY, "dataset", _text("the only one"), "The array, if a file holds several. For a folder: cell_*"
        )
        self._offer(_ANY, "frame_axis", whole_number(-1, 9, -1, "", "automatic"), "Counted from 0")
        self._offer(_ANY, "channel", whole_number(-1, 99, -1, "", "the only one"), "Counted from 0")
        self._offer(
            _ANY, "gamma", _optional(10, "", 2, "as the file says"), "1 takes the stored values as they are"
        )
        self.kind.currentTextChanged.connect(self._kind_changed)
        self.changed.connect(self._show_rows)
        self._kind_changed()

    def _offer(self, kinds: tuple[str, ...], name: str, widget: QWidget, tip: str, label: str = "") -> None:
        """The label is what messages call the option."""
        self.fields[name] = widget
        self._kinds[name] = kinds
        self.add(label or label_of(name), widget, tip)
        match widget:
            case QLineEdit():
                signal = widget.editingFinished
            case QComboBox():
                signal = widget.currentTextChanged
            case QSpinBox() | QDoubleSpinBox():
                signal = widget.valueChanged
            case PathField():
                signal = widget.changed
        signal.connect(lambda *_: self.changed.emit(name))

    def _applies(self, name: str) -> bool:
        return self.kind.currentText() in self._kinds[name] and not (name in _GRID and self.leds.text)

    def _kind_changed(self) -> None:
        self.units.clear()
        self.units.addItems(_UNITS[self.kind.currentText()])
        self.changed.emit("kind")

    def _show_rows(self) -> None:
        for name, widget in self.fields.items():
            self.rows.setRowVisible(widget, self._applies(name))
        self.rows.setRowVisible(self.from_defocus, self._applies("defocus"))

    def forget_the_files(self) -> None:
        """Another folder's background would pass unnoticed, and its array's name would be refused."""
        for name in _OF_THE_FILES:
            match field := self.fields[name]:
                case QSpinBox() | QDoubleSpinBox():
                    field.setValue(field.minimum())  # type: ignore[arg-type]
                case PathField():
                    field.set("")
                case QLineEdit():
                    field.clear()

    def options(self) -> dict[str, Any]:
        """As the command line takes them."""
        options = {name: _value(widget) for name, widget in self.fields.items() if self._applies(name)}
        options.pop("defocus", None)
        if self._applies("distance"):
            options["distance"] = options["distance"] or "auto"
        if options.get("medium_index") == 1:
            del options["medium_index"]
        return options

    def method_options(self) -> dict[str, Any]:
        wanted = self._applies("defocus") and self.from_defocus.isChecked()
        return {"defocus": _value(self.defocus)} if wanted else {}


def _value(widget: QWidget) -> Any:
    match widget:
        case QSpinBox() | QDoubleSpinBox():
            if widget.specialValueText() and widget.value() == widget.minimum():
                return None
            unit = widget.suffix().strip().replace("µ", "u")
            return f"{widget.value():.10g}{unit}" if unit.endswith("m") else widget.value()
        case QComboBox():
            return widget.currentText()
        case PathField():
            return widget.text
    assert isinstance(widget, QLineEdit)
    return widget.text().strip()
