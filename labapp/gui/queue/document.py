"""The queue that the window shows, kept in step with its file."""

from collections.abc import Callable
from datetime import datetime
from pathlib import Path

from PyQt6.QtCore import QObject, pyqtSignal

from labapp.files import sole_writer, unused_path
from labapp.gui.workspace import Workspace
from labapp.jobs.queue_file import Queue
from labapp_recon.errors import LabError

_SHOWN = "queue"


class QueueDocument(QObject):
    changed = pyqtSignal()

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._workspace = workspace
        self.queue = Queue()
        self.path: Path | None = None  # until the first change

    def open(self, path: Path | None) -> None:
        """None begins an empty one."""
        queue = Queue.load(path) if path else Queue()
        if path and queue.config(path.parent).source != self._workspace.config.source:
            raise LabError(
                f"{path} is for {queue.bench or 'the standard bench'}. Choose that on the Bench tab."
            )
        self._adopt(queue, path)

    def recall(self) -> None:
        """The one that the bench in use had last."""
        self.open(self._workspace.recall_path(_SHOWN))

    def edit(self, change: Callable[[Queue], object] | None = None) -> None:
        """Saves it, for the bench and the calibration in use. `labapp queue` may have the file too."""
        workspace = self._workspace
        path = self.path or self._new_path()
        with sole_writer(path):
            if path.exists() and Queue.load(path).model_dump() != self.queue.model_dump():
                self.open(path)
                raise LabError(
                    f"{path} was changed outside this window, and is now shown as it is. Try again."
                )
            queue = self.queue.model_copy(deep=True)
            if change:
                change(queue)
            queue.use_bench(workspace.config)
            calibration = workspace.calibration_path
            queue.calibration = str(calibration.resolve()) if calibration else None
            queue.save(path)
        self._adopt(queue, path)

    def _new_path(self) -> Path:
        folder = self._workspace.folder.resolve()
        folder.mkdir(parents=True, exist_ok=True)
        return unused_path(folder / f"queue-{datetime.now():%Y%m%d-%H%M}.json")

    def _adopt(self, queue: Queue, path: Path | None) -> None:
        self.queue = queue
        self.path = path
        self._workspace.keep(_SHOWN, path)
        self.changed.emit()
