"""A model's learning curves and polynomials, as one figure."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from labapp_recon.defocus.model import load_model


def save_model_figure(model: Path, output: Path) -> None:
    card = load_model(model).card
    figure = Figure(figsize=(14, 4.2), layout="constrained")
    figure.suptitle(
        f"{card.architecture.method}, trained on {card.history[-1].examples}", parse_math=False, wrap=True
    )
    losses, correlation, polynomials = figure.subplots(1, 3)
    starts = np.cumsum([0, *(run.steps_done for run in card.history)])
    points = [
        (start + point.step, point)
        for start, run in zip(starts, card.history, strict=False)
        for point in run.curve
    ]
    steps = [step for step, _ in points]
    losses.plot(steps, [point.training_loss for _, point in points], ".-", label="training")
    losses.plot(steps, [point.validation_loss for _, point in points], ".-", label="validation")
    losses.set(xlabel="step", ylabel="loss (MSE during a warm-up)")
    correlation.plot(steps, [point.validation_pcc for _, point in points], ".-")
    correlation.set(xlabel="step", ylabel="validation PCC")
    for level in card.levels:
        raw = np.linspace(*level.polynomial.raw_range, 200, dtype=np.float32)
        polynomials.plot(raw, level.polynomial.of_array(raw), label=f"{level.photons:g} photons")
    polynomials.set(xlabel="raw output", ylabel="phase (rad)")
    losses.legend()
    polynomials.legend()
    figure.savefig(output, format="png", dpi=110)
