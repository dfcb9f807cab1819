import pytest
from PyQt6.QtCore import Qt, QUrl
from PyQt6.QtGui import QAction, QTextDocument

from labapp.gui.help import ManualWindow


@pytest.fixture
def reader(user):
    next(each for each in user.window.findChildren(QAction) if each.text() == "&Tutorial").trigger()
    reader = user.window.findChild(ManualWindow)
    yield reader
    reader.close()


def test_the_tutorial_opens_with_its_pictures_and_its_links_lead_to_their_headings(reader, qtbot):
    assert reader.isVisible() and "In ten minutes" in reader.browser.toPlainText()
    for picture in ("window.png", "bench-defocus.svg"):
        loaded = reader.browser.document().resource(
            QTextDocument.ResourceType.ImageResource.value, QUrl(picture)
        )
        assert loaded.width() == 800
    reader.browser.anchorClicked.emit(QUrl("instruments.md#reporting-a-fault"))
    assert reader.contents.currentItem().text() == "Instruments"
    assert reader.browser.verticalScrollBar().value() > 1000
    reader.browser.anchorClicked.emit(QUrl("#camera"))
    assert reader.page == "instruments" and 0 < reader.browser.verticalScrollBar().value() < 1000
    for _ in range(2):
        qtbot.mouseClick(reader.back, Qt.MouseButton.LeftButton)
    assert reader.contents.currentItem().text() == "Tutorial"


def test_a_search_lists_the_pages_that_have_the_words_and_finds_them(reader, qtbot):
    qtbot.keyClicks(reader.search, "slurm")
    items = map(reader.contents.item, range(reader.contents.count()))
    assert [item.text() for item in items if not item.isHidden()] == ["Cores and clusters"]
    qtbot.keyClick(reader.search, Qt.Key.Key_Return)
    assert reader.page == "cluster" and reader.browser.textCursor().selectedText() == "SLURM"
