"""One table of a bench file as a form. An empty field stands for its default."""

import re
from collections.abc import Mapping, MutableMapping
from typing import Any

import tomlkit
from pydantic import BaseModel, TypeAdapter
from PyQt6.QtWidgets import QCheckBox, QComboBox, QLineEdit, QWidget
from tomlkit.exceptions import TOMLKitError

from labapp.gui.fields import Form, plain_tip
from labapp.gui.wording import label_of

_BRACKETS = {"array": "[{}]", "object": "{{{}}}"}


class OptionsForm(Form):
    """`choices` offers values, each with a description. `typed` overrides what the table has."""

    def __init__(
        self,
        model: type[BaseModel],
        table: Mapping[str, Any],
        choices: Mapping[str, Mapping[str, str]],
        typed: Mapping[str, str],
    ) -> None:
        super().__init__()
        self.fields: dict[str, QLineEdit | QCheckBox] = {}
        self._kinds: dict[str, str] = {}
        values = {name.lower(): value for name, value in tomlkit.item(table).unwrap().items()}
        schemas = model.model_json_schema()["properties"]
        # What finds the device comes first, and then what was set.
        for name in sorted(
            schemas.keys() - {"driver"},
            key=lambda name: (
                name not in ("simulated", "profile", *choices),
                name not in values,
                list(schemas).index(name),
            ),
        ):
            schema = schemas[name] | next(iter(schemas[name].get("anyOf", ())), {})
            self._kinds[name] = schema.get("type", "object")
            offered = choices.get(name) or dict.fromkeys(schema.get("enum", ()), "")
            widget = self._field(name, typed.get(name, _as_text(values.get(name))), schema, offered)
            self.add(
                label_of(name), widget, plain_tip(schema["description"]) if "description" in schema else ""
            )
        self._shown = {name: _as_text(values.get(name)) for name in self.fields}

    def _field(self, name: str, text: str, schema: Mapping[str, Any], offered: Mapping[str, str]) -> QWidget:
        if self._kinds[name] == "boolean":
            box = self.fields[name] = QCheckBox()
            box.setChecked(TypeAdapter(bool).validate_python(text or False))
            return box
        entry = self.fields[name] = QLineEdit()
        widget: QWidget = entry
        if offered:
            widget = menu = QComboBox()
            menu.setLineEdit(entry)
            for value, description in offered.items():
                menu.addItem(f"{value}  ({description})" if description else value, value)
            menu.activated.connect(lambda index: entry.setText(menu.itemData(index)))
            menu.setInsertPolicy(QComboBox.InsertPolicy.NoInsert)
        entry.setText(text)
        entry.setPlaceholderText(
            "Name = value, …" if self._kinds[name] == "object" else _as_text(schema.get("default"))
        )
        return widget

    def in_labels(self, message: str) -> str:
        """A message on the bench file, with this form's labels for its keys."""
        keys = "|".join(name for name in self.fields if "_" in name or name == "cfg")
        return (
            re.sub(rf"(?<![^\s])({keys})(?![^\s:,])", lambda found: label_of(found[1]), message)
            if keys
            else message
        )

    def texts(self) -> dict[str, str]:
        return {
            name: field.text().strip() if isinstance(field, QLineEdit) else "true" * field.isChecked()
            for name, field in self.fields.items()
        }

    def write(self, table: MutableMapping[str, Any]) -> None:
        """Touches only what was changed. What cannot be read goes in as text, for the reader to name."""
        texts = self.texts()
        keys = {key.lower(): key for key in table}
        for name, key in keys.items():
            if name != "driver" and not texts.get(name):
                del table[key]
        for name, text in texts.items():
            if text and (text != self._shown[name] or name not in keys):
                table[keys.get(name, name)] = self._value(name, text)
        self._shown = texts

    def _value(self, name: str, text: str) -> Any:
        kind = self._kinds[name]
        if kind == "string":
            return text
        try:
            return tomlkit.value(
                _BRACKETS.get(kind, "{}").format(re.sub(r"(?<=\d)\s*[x×]\s*(?=\d)", ",", text))
            )
        except TOMLKitError:
            return text


def _as_text(value: Any) -> str:
    if isinstance(value, Mapping):
        return ", ".join(
            f"{tomlkit.key(key).as_string()} = {tomlkit.item(item).as_string()}"
            for key, item in value.items()
        )
    if isinstance(value, list):
        return ", ".join(map(str, value))
    return "" if value is None or value is False else "true" if value is True else str(value)
