"""The Help menu, and the window in which the manual is read."""

from functools import cache, partial
from importlib.metadata import version
from pathlib import PurePosixPath

from PyQt6.QtCore import QSize, Qt, QUrl
from PyQt6.QtGui import QDesktopServices, QImage, QKeySequence, QTextCursor, QTextDocument
from PyQt6.QtWidgets import (
    QGridLayout,
    QLineEdit,
    QListWidget,
    QListWidgetItem,
    QMenu,
    QMessageBox,
    QPushButton,
    QTextBrowser,
    QWidget,
)

from labapp.gui.fields import resize_within_screen
from labapp.gui.theme import BLUE
from labapp.views import manual

_PICTURE_WIDTH_PX = 800
_CONTENTS_PX = 230
_MARGINS_PX = 85
_STYLE = f"""
a {{ color: {BLUE}; }}
table {{ border-collapse: collapse; margin: 8px 0; }}
th, td {{ border: 1px solid #4a4d52; padding: 4px 8px; }}
pre {{ background-color: #25272b; white-space: pre-wrap; }}
"""


class _Browser(QTextBrowser):
    def __init__(self, room_px: int) -> None:
        super().__init__()
        self._picture_width_px = min(room_px, _PICTURE_WIDTH_PX)

    def loadResource(self, type: int, name: QUrl) -> object:
        path = PurePosixPath(name.path())
        if type != QTextDocument.ResourceType.ImageResource.value:
            return manual.html_of(path.stem)
        picture = QImage(str(manual.FOLDER / path.name))
        ratio = self.devicePixelRatioF()
        width_px = round(min(picture.width(), self._picture_width_px) * ratio)
        picture = picture.scaledToWidth(width_px, Qt.TransformationMode.SmoothTransformation)
        picture.setDevicePixelRatio(ratio)
        return picture


class ManualWindow(QWidget):
    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent, Qt.WindowType.Window)
        self.setWindowTitle("labapp manual")
        resize_within_screen(self, QSize(1120, 680))
        self.page = "operator-guide"
        self.search = QLineEdit()
        self.search.setPlaceholderText("Search; Enter finds the next")
        self.search.setClearButtonEnabled(True)
        self.contents = QListWidget()
        for name in manual.pages():
            QListWidgetItem(manual.title_of(name), self.contents).setData(Qt.ItemDataRole.UserRole, name)
        self.browser = _Browser(self.width() - _CONTENTS_PX - _MARGINS_PX)
        self.browser.setOpenLinks(False)
        document = self.browser.document()
        assert document is not None
        document.setDefaultStyleSheet(_STYLE)
        document.setDocumentMargin(16)
        self.back = QPushButton("Back")
        self.back.setShortcut(QKeySequence.StandardKey.Back)
        self.back.setEnabled(False)
        layout = QGridLayout(self)
        layout.addWidget(self.search, 0, 0)
        layout.addWidget(self.contents, 1, 0)
        layout.addWidget(self.back, 2, 0)
        layout.addWidget(self.browser, 0, 1, 3, 1)
        for narrow in (self.search, self.contents):
            narrow.setFixedWidth(_CONTENTS_PX)
        self.search.textChanged.connect(self._list_matches)
        self.search.returnPressed.connect(self._find_next)
        self.contents.currentItemChanged.connect(self._picked)
        self.browser.anchorClicked.connect(self.follow)
        self.browser.sourceChanged.connect(self._mark_page)
        self.browser.backwardAvailable.connect(self.back.setEnabled)
        self.back.clicked.connect(self.browser.backward)

    def open(self, page: str) -> None:
        self.follow(QUrl(f"{page}.md"))
        self.show()
        self.raise_()
        self.activateWindow()

    def follow(self, link: QUrl) -> None:
        if link.scheme() == "https":
            QDesktopServices.openUrl(link)
        elif (page := PurePosixPath(link.path()).stem or self.page) in manual.pages():
            target = QUrl(f"manual:/{page}.md")
            target.setFragment(link.fragment() or None)
            self.browser.setSource(target, QTextDocument.ResourceType.HtmlResource)

    def _items(self) -> dict[str, QListWidgetItem]:
        items = self.contents.findItems("", Qt.MatchFlag.MatchContains)
        return {item.data(Qt.ItemDataRole.UserRole): item for item in items}

    def _picked(self, item: QListWidgetItem | None) -> None:
        if item is not None and (page := item.data(Qt.ItemDataRole.UserRole)) != self.page:
            self.follow(QUrl(f"{page}.md"))
            self.browser.find(self.search.text())

    def _mark_page(self, source: QUrl) -> None:
        self.page = PurePosixPath(source.path()).stem
        self.contents.setCurrentItem(self._items()[self.page])

    def _list_matches(self, words: str) -> None:
        for name, item in self._items().items():
            item.setHidden(words.lower() not in " ".join(manual.pages()[name].lower().split()))

    def _find_next(self) -> None:
        """On this page, or else on the next one that has the words."""
        if self.browser.find(self.search.text()):
            return
        items = list(self._items().values())
        following = self.contents.currentRow() + 1
        for item in filter(lambda each: not each.isHidden(), items[following:] + items[:following]):
            self.contents.setCurrentItem(item)
            self.browser.moveCursor(QTextCursor.MoveOperation.Start)
            self.browser.find(self.search.text())
            return


def help_menu(window: QWidget) -> QMenu:
    reader = cache(partial(ManualWindow, window))  # made when it is first asked for
    menu = QMenu("&Help", window)
    menu.addAction("&Manual", QKeySequence("F1"), lambda: reader().open(reader().page))
    for label, page in {"&Tutorial": "tutorial", "&Safety": "safety", "&Python reference": "python"}.items():
        menu.addAction(label, lambda page=page: reader().open(page))
    menu.addSeparator()
    about = f"labapp {version('labapp')}\n\nFree software under the GNU GPL, version 3, with no warranty."
    menu.addAction("&About labapp", lambda: QMessageBox.about(window, "About labapp", about))
    return menu
