"""Offers back whatever was left unfinished on this bench."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from PyQt6.QtWidgets import QHBoxLayout, QWidget

from labapp.gui.fields import button, caption, keep_its_place, say
from labapp.gui.theme import AMBER
from labapp.gui.workspace import Workspace
from labapp_recon.errors import LabError


@dataclass(frozen=True)
class Offer:
    key: str  # under which the workspace keeps the file's path
    describe: Callable[[Path], str]  # says nothing if the file has been finished since
    take_up: Callable[[Path], None]


class OfferBar(QWidget):
    """Shows the first offer that stands, while the bench is free for it."""

    def __init__(self, workspace: Workspace, offers: Sequence[Offer]) -> None:
        super().__init__()
        self._workspace = workspace
        self._offers = offers
        self._shown: tuple[Offer, Path] | None = None
        self.text = caption()
        self.resume = button("Resume", "Go on from where it ended", self._resume)
        self.dismiss = button("Dismiss", "Do not offer it again. Its file stays", self._dismiss)
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 2)
        for widget in (self.text, self.resume, self.dismiss):
            layout.addWidget(widget)
            keep_its_place(widget)
        for signal in (workspace.bench_changed, workspace.kept):
            signal.connect(self._refresh)
        for job in workspace.recording_jobs:
            job.started.connect(self._refresh)
            job.ended.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        self._shown = None
        text = ""
        for offer in () if self._workspace.is_recording else self._offers:
            path = self._workspace.recall_path(offer.key)
            try:
                text = offer.describe(path) if path else ""
            except LabError, OSError:  # it is damaged, or another program is finishing it
                continue
            if path and text:
                self._shown = offer, path
                break
        say(self.text, text, AMBER)
        for widget in (self.text, self.resume, self.dismiss):
            widget.setVisible(bool(text))

    def _resume(self) -> None:
        assert self._shown is not None
        offer, path = self._shown
        offer.take_up(path)

    def _dismiss(self) -> None:
        assert self._shown is not None
        self._workspace.keep(self._shown[0].key, None)
