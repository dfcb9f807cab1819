"""What decides a generator and its training. Imports no torch."""

from dataclasses import dataclass

from labapp_recon.errors import LabError

GENERATORS = ("vae", "dcgan", "progressive-gan")
DEEP_METHODS = ("deep-ptych", "deep-ptych-plus", "deep-ptych-plus-tv")
MIN_SIDE_PX, MAX_SIDE_PX = 16, 128
MAX_LATENTS = 1024
MAX_BATCH = 1024
USUAL_WIDTH, MAX_WIDTH = 8, 64

_LATENTS = {"vae": 50, "dcgan": 100, "progressive-gan": 128}
_BATCH = {"vae": 64, "dcgan": 32, "progressive-gan": 16}
_LEARNING_RATE = {"vae": 2e-3, "dcgan": 4e-4, "progressive-gan": 3e-3}


@dataclass(frozen=True)
class Blueprint:
    """The few numbers from which a generator is rebuilt."""

    kind: str
    side_px: int
    channels: int
    latents: int
    width: int = USUAL_WIDTH  # a progressive GAN's features at 128 pixels; coarser sizes have more

    def __post_init__(self) -> None:
        _require_kind(self.kind)
        if not MIN_SIDE_PX <= self.side_px <= MAX_SIDE_PX:
            raise LabError(
                f"A generator's images are {MIN_SIDE_PX} to {MAX_SIDE_PX} pixels wide, not {self.side_px}."
            )
        if self.channels not in (1, 3) or not 1 <= self.latents <= MAX_LATENTS:
            raise LabError(f"A generator has 1 or 3 colours and 1 to {MAX_LATENTS} latents.")
        if not 2 <= self.width <= MAX_WIDTH:
            raise LabError(f"A generator's width is 2 to {MAX_WIDTH} features, not {self.width}.")


@dataclass(frozen=True)
class GeneratorRecipe:
    """None stands for the default of this kind of generator."""

    kind: str = "vae"
    latents: int | None = None
    steps: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    polynomial_degree: int = 6
    seed: int = 0
    width: int | None = None
    augment: bool | None = None  # learn each image turned, mirrored and with other gammas too

    def __post_init__(self) -> None:
        _require_kind(self.kind)
        if self.width is not None and self.kind != "progressive-gan":
            raise LabError(f"Only a progressive-gan has a width to choose; a {self.kind} has none.")
        if self.steps is not None and self.steps < 0:
            raise LabError(f"Steps must be 0 or more, not {self.steps}.")
        if self.batch_size is not None and not 2 <= self.batch_size <= MAX_BATCH:
            raise LabError(f"A generator's batch is 2 to {MAX_BATCH} images, not {self.batch_size}.")
        if self.learning_rate is not None and not 0 < self.learning_rate < 1:
            raise LabError(f"The learning rate must lie between 0 and 1, not {self.learning_rate}.")
        if not 1 <= self.polynomial_degree <= 10:
            raise LabError(f"The polynomial's degree must be 1 to 10, not {self.polynomial_degree}.")

    def blueprint(self, side_px: int, channels: int) -> Blueprint:
        latents = _LATENTS[self.kind] if self.latents is None else self.latents
        width = USUAL_WIDTH if self.width is None else self.width
        return Blueprint(self.kind, side_px, channels, latents, width)

    @property
    def batch(self) -> int:
        return self.batch_size or _BATCH[self.kind]

    @property
    def rate(self) -> float:
        return self.learning_rate or _LEARNING_RATE[self.kind]

    def steps_for(self, image_count: int) -> int:
        """By default ten passes over the images, within 500 to 6000 steps."""
        return min(max(10 * image_count // self.batch, 500), 6000) if self.steps is None else self.steps


def _require_kind(kind: str) -> None:
    if kind not in GENERATORS:
        raise LabError(f"Unknown generator {kind!r}; choose {', '.join(GENERATORS)}.")
