"""The field's terms, explained for tooltips."""

TERMS = {
    "PCC": "Pearson's correlation with the true object. 1 is a perfect likeness, and 0 is none.",
    "PSNR": "The object's range over the RMS error, in decibels. 6 dB more is half the error.",
    "SSIM": "Structural similarity to the true object, patch by patch. 1 is perfect.",
    "approximant": "The frame sent back to the object in one step. Quick and rough, with a twin image.",
    "unrolled": "A trained network that checks its picture against the frame at each of its stages.",
    "plt-phenn": "The published network: it cleans the approximant in one pass.",
    "poisson-tv": "Fits the frame by its photon statistics, and prefers even areas. It needs no training.",
    "gerchberg-saxton": "The classic iteration between the object's plane and the camera's.",
    "epry": "Stitches the frames' spectra, and recovers the pupil with them.",
    "error bars": "One standard deviation of each pixel's phase, as the method estimates it.",
    "explains its frame": "Sent through the optics, the picture gives the frame to within its noise.",
}


def explained(text: str) -> str:
    """A line for each term in the text."""
    return "\n".join(
        f"{term[0].upper()}{term[1:]}: {meaning}"
        for term, meaning in TERMS.items()
        if term.lower() in text.lower()
    )
