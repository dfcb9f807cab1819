"""The parts of the picture view, whose face is `labapp.gui.pictures.grid`."""
