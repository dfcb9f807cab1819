"""From the residuals of a run's frames to a verdict on each."""

import math
from collections import deque
from typing import NamedTuple

_POOLED_PHOTONS = 2.0  # fainter frames are judged together with those before them, up to this much light

# The limits lie between sound frames and those 5 % out of focus, on the validation photographs.
_NETWORK_EXCESS = 0.45  # a network smooths away detail that the frame still shows faintly
_MODEL_ERROR = 0.05  # of the beam's mean intensity
_FOCUS_SIGMAS, _FOCUS_BIAS, _BRIGHT_FOCUS = 5.7, 2.5, 0.2


class Evidence(NamedTuple):
    """Of one frame. All NaN when the camera's noise is not known."""

    chi_squared: float = math.nan  # reduced; near 1 when only noise is left
    patch_chi_squared: float = math.nan  # of the residual's means over small patches, where structure shows
    patch_variance: float = math.nan  # of such a mean, relative to the beam's mean intensity
    patches: float = math.nan
    focus_sigma: float = math.nan  # evidence that the camera stood further (+) or nearer (-) than believed


class FitJudge:
    """Give it a run's frames one at a time and in order."""

    def __init__(self) -> None:
        self._pool: deque[Evidence] = deque(maxlen=1)

    def misfit(self, evidence: Evidence, photons: float) -> float:
        """The worse test over its limit: above 1, the frame is flagged. NaN when there is no evidence."""
        if math.isnan(evidence.patches):
            return math.nan
        size = max(round(_POOLED_PHOTONS / photons - 0.5), 1)
        if abs(size - (self._pool.maxlen or 1)) > size / 10:
            self._pool = deque(maxlen=size)
        self._pool.append(evidence)
        frames = len(self._pool)
        pooled = Evidence(*(sum(values) / frames for values in zip(*self._pool, strict=True)))
        structure_limit = (
            _NETWORK_EXCESS
            + 6 * math.sqrt(2 / (pooled.patches * frames))
            + _MODEL_ERROR**2 / pooled.patch_variance
        )
        focus_limit = math.hypot(
            _FOCUS_BIAS, _FOCUS_SIGMAS / math.sqrt(frames), _BRIGHT_FOCUS / math.sqrt(pooled.patch_variance)
        )
        misfit = max((pooled.patch_chi_squared - 1) / structure_limit, abs(pooled.focus_sigma) / focus_limit)
        return misfit if math.isfinite(misfit) else math.inf
