"""The list of presets, and of the benches that were used before."""

from pathlib import Path

from PyQt6.QtCore import Qt
from PyQt6.QtWidgets import QComboBox

from labapp.bench_file import PRESETS
from labapp.gui.fields import plain_tip
from labapp.gui.workspace import Workspace
from labapp.jobs.requests.bench import Init

_PRESET_NAMES = {
    "standard": "Simulated: ideal",
    "misaligned": "Simulated: misaligned",
    "realistic": "Simulated: realistic, with flaws",
    "aperture-scan": "Simulated: aperture scan",
    "hardware": "A new real bench…",
}


class BenchBox(QComboBox):
    """An item's data is a preset's name or a file."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)

    def list_benches(self) -> None:
        self.clear()
        paths = [self._preset_path(preset) for preset in PRESETS]
        for preset in PRESETS:
            self.addItem(_PRESET_NAMES.get(preset, preset), preset)
        for path in self._workspace.remembered("benches"):
            if path not in paths:
                paths.append(path)
                self.addItem(path.name, path)
                self.setItemData(len(paths) - 1, plain_tip(str(path)), Qt.ItemDataRole.ToolTipRole)
        source = self._workspace.config.source
        self.setCurrentIndex(paths.index(source) if source in paths else -1)

    def file_of(self, choice: str | Path) -> Path | None:
        """A simulated preset becomes a file, so that it can be edited, and named in a command."""
        if isinstance(choice, Path):
            return choice
        path = self._preset_path(choice)
        if path and not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            Init(path, preset=choice).run()
        return path

    def _preset_path(self, preset: str) -> Path | None:
        return None if preset == "standard" else self._workspace.folder.resolve() / f"simulated-{preset}.toml"
