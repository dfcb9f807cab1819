"""Scores of an estimate against the truth. Nothing is rescaled with the truth's help."""

import math

import numpy as np
from numpy.typing import NDArray

_PERFECT_PSNR_DB = 150.0

Picture = NDArray[np.floating]


def psnr_db(estimate: Picture, truth: Picture, data_range: float) -> float:
    error = float(np.mean(np.square(estimate - truth), dtype=np.float64)) / data_range**2
    return -10 * math.log10(max(error, 10 ** (-_PERFECT_PSNR_DB / 10)))


def pcc(estimate: Picture, truth: Picture) -> float:
    """Pearson's correlation coefficient; 0 when either picture is flat."""
    if np.ptp(estimate) == 0 or np.ptp(truth) == 0:
        return 0.0
    return float(np.corrcoef(estimate.ravel(), truth.ravel())[0, 1])


def ssim(estimate: Picture, truth: Picture, data_range: float) -> float:
    """With the Gaussian window of Wang et al. (2004). A third axis holds colours."""
    from skimage.metrics import structural_similarity

    return float(
        structural_similarity(
            estimate,
            truth,
            data_range=data_range,
            gaussian_weights=True,
            use_sample_covariance=False,
            channel_axis=-1 if truth.ndim == 3 else None,
        )
    )


SCORES = ("pcc", "psnr_db", "ssim")


def scores(estimate: Picture, truth: Picture, data_range: float) -> dict[str, float]:
    return {
        "pcc": pcc(estimate, truth),
        "psnr_db": psnr_db(estimate, truth, data_range),
        "ssim": ssim(estimate, truth, data_range),
    }
