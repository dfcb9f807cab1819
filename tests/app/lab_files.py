"""Writes frames as other programs do, from their formats' descriptions."""

import json
import struct

import numpy as np
from PIL import Image

from labapp.formats.frames import open_stack
from labapp.formats.stack import Selection

FRAMES = np.random.default_rng(0).integers(100, 60_000, (11, 16, 24), dtype=np.uint16)


def read_all(path, **selection):
    with open_stack(path, Selection(**selection)) as stack:
        return np.array([stack.frame(index) for index in range(stack.count)])


def stated(path, *fields):
    with open_stack(path) as stack:
        return tuple(getattr(stack, field) for field in fields)


def with_palette(greys):
    """The palette is shuffled, so the indices say nothing."""
    palette = np.random.default_rng(0).permutation(256).astype(np.uint8)
    image = Image.fromarray(np.argsort(palette).astype(np.uint8)[greys])
    image.putpalette(np.repeat(palette, 3).tobytes())
    return image


def save_animated(path, frames=FRAMES, **options):
    first, *rest = map(Image.fromarray, frames)
    first.save(path, "PNG", save_all=True, append_images=rest, **options)


def save_sif(path):
    count, rows, columns = FRAMES.shape
    lines = [
        "Andor Technology Multi-Channel File",
        "65538 1",
        "65558 0 0 1 1540956289 -70 " + "\0 " * 5 + "0 0.25 0.3 0.3 1 \0 0.3 1e-06 0 1 300" + " 0" * 22,
        "DU897_BV",
        "512 512 5",
        "a.sif ",
        "65538 0",
        "",
        "65538 \1 \0 \0 \0 0 0",
        *["0"] * 5,
        "65539 0 0 0",
        *["0 1 0 0"] * 3,
        *["422", "13", "13", "12", "Pixel number6", "Counts12"],
        f"Pixel number65541 1 512 512 1 {count} 1 {FRAMES.size} {rows * columns}",
        f"65538 1 {rows} {columns} 1 1 1 0",
        *["0"] * (count + 1),
    ]
    path.write_bytes("\n".join(lines).encode() + b"\n" + FRAMES.astype("<f4").tobytes())


def save_spe(path, light_field=False, regions=1, port="ElectronMultiplied"):
    """LightField's frames are each followed by a time stamp."""
    count, rows, columns = FRAMES.shape
    stamp = bytes(range(8)) if light_field else b""
    content = b"".join(frame.tobytes() + stamp for frame in FRAMES)
    header = bytearray(4100)
    for offset, kind, value in (
        (10, "f", 0.25),
        (42, "H", columns),
        (108, "h", 3),
        (656, "H", rows),
        (678, "Q", (4100 + len(content)) * light_field),
        (1446, "i", count),
        (1510, "h", regions),
        (1992, "f", 3.0 if light_field else 2.5),
        (2996, "i", 0x01234567),
    ):
        struct.pack_into("<" + kind, header, offset, value)
    footer = f"""<SpeFormat version="3.0" xmlns="http://www.princetoninstruments.com/spe/2009"><DataFormat>
        <DataBlock type="Frame" count="{count}" stride="{len(content) // count}">
        {'<DataBlock type="Region"/>' * regions}</DataBlock></DataFormat>
        <Camera><ShutterTiming><ExposureTime>250</ExposureTime></ShutterTiming>
        <Adc><Quality>{port}</Quality><EMGain>50</EMGain><BitDepth>16</BitDepth></Adc></Camera></SpeFormat>"""
    path.write_bytes(header + content + (footer.encode() if light_field else b""))


def _pages(start, frames):
    """Micro-Manager's pages of 13 tags, each with its pixels 162 bytes on; and where each starts."""
    content = b""
    offsets = []
    for number, frame in enumerate(frames, 1):
        offsets.append(here := start + len(content))
        notes = json.dumps({"Exposure-ms": 250}).encode().ljust(32)
        after = here + 162 + frame.nbytes
        tags = {256: frame.shape[1], 257: frame.shape[0], 258: 16, 259: 1, 262: 1, 273: here + 162, 274: 1}
        tags |= {277: 1, 278: frame.shape[0], 279: frame.nbytes, 284: 1, 296: 3}
        content += struct.pack("<H", 13)
        content += b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
        following = after + len(notes) if number < len(frames) else 0
        content += struct.pack("<HHIII", 51123, 2, len(notes), after, following) + frame.tobytes() + notes
    return content, offsets


def save_ndtiff(folder, times, per_file):
    folder.mkdir(parents=True)
    index = b""
    for number, first in enumerate(range(0, len(FRAMES), per_file)):
        name = f"run_NDTiffStack{f'_{number}' if number else ''}.tif"
        content, offsets = _pages(30, FRAMES[first : first + per_file])
        header = b"II*\0" + struct.pack("<6I", 30, 483729, 3, 3, 2355492, 2) + b"{}"
        (folder / name).write_bytes(header + content)
        for time, offset in zip(times[first:], offsets, strict=False):
            for text in (json.dumps({"time": time}), name):
                index += struct.pack("<I", len(text)) + text.encode()
            index += struct.pack("<8I", offset + 162, *FRAMES.shape[:0:-1], 1, 0, 0, 0, 0)
    (folder / "NDTiff.index").write_bytes(index)


def save_mm_stack(folder, times, per_file):
    """A run that was planned for five more time points than it reached."""
    folder.mkdir(parents=True)
    summary = {"MicroManagerVersion": "2.0", "Prefix": "run", "Frames": max(times) + 6}
    text = json.dumps(summary).encode().ljust(100)
    for number, first in enumerate(range(0, len(FRAMES), per_file)):
        content, offsets = _pages(140, FRAMES[first : first + per_file])
        header = b"II*\0" + struct.pack("<9I", 140, 54773648, 140 + len(content), 0, 0, 0, 0, 2355492, 100)
        index = struct.pack("<II", 3453623, len(offsets))
        for time, offset in zip(times[first:], offsets, strict=False):
            index += struct.pack("<5I", 0, 0, time, 0, offset)
        name = f"run_MMStack{f'_{number}' if number else ''}.ome.tif"
        (folder / name).write_bytes(header + text + content + index)
