"""The building blocks of a calibration record."""

import math
from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field

Positive = Annotated[float, Field(gt=0)]
NotNegative = Annotated[float, Field(ge=0)]


class Strict(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Measurand(Strict):
    """A value and its standard uncertainty (one sigma)."""

    value: float
    sigma: NotNegative = 0.0

    @property
    def relative(self) -> float:
        return self.sigma / abs(self.value)

    def times(self, factor: float) -> Measurand:
        return Measurand(value=self.value * factor, sigma=self.sigma * abs(factor))

    def __str__(self) -> str:
        """To the uncertainty's first digit, or its second below 3. No bench holds still to five digits."""
        if self.sigma == 0:
            return f"{self.value:.4g}"
        last_place = math.floor(math.log10(self.sigma / 3))
        if self.value:
            last_place = max(last_place, math.floor(math.log10(abs(self.value))) - 3)
        decimals = min(9, max(0, -last_place))
        return f"{self.value:z.{decimals}f} ± {max(self.sigma, 10**-decimals):.{decimals}f}"


class PositiveMeasurand(Measurand):
    value: Positive

    @classmethod
    def within(cls, value: float, *relative: float) -> Self:
        """With independent relative uncertainties."""
        return cls(value=value, sigma=value * math.hypot(*relative))
