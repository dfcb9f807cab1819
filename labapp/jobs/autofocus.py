"""The focus curve of a frame whose distance nobody measured."""

from labapp.jobs.requests.holograms import Autofocus
from labapp.modalities.hologram import focus_of
from labapp.modalities.importing import imported_frames
from labapp_recon.hologram.planes import Focus


def run(request: Autofocus) -> Focus:
    with imported_frames(request) as source:
        return focus_of(source.only(request.frame))
