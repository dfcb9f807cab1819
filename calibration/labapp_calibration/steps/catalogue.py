"""The steps in their order, which the wizard, the command and the report follow; and running one."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime

from labapp_calibration.readiness import identify, wait_until_cold
from labapp_calibration.record import Calibration, StepName, Verdict
from labapp_calibration.references import hot_pixels_of
from labapp_calibration.steps.aperture_scan import measure_extinction, measure_relay
from labapp_calibration.steps.beam import measure_beam
from labapp_calibration.steps.camera import measure_camera
from labapp_calibration.steps.dark import measure_dark
from labapp_calibration.steps.geometry import measure_geometry
from labapp_calibration.steps.meter import measure_meter
from labapp_calibration.steps.photons import measure_photons
from labapp_calibration.steps.session import Finding, Session
from labapp_calibration.steps.slm import measure_slm
from labapp_recon.errors import LabError


@dataclass(frozen=True)
class Step:
    name: StepName
    field: str  # of the record, which takes the result
    title: str
    instructions: str  # what to do with one's hands
    measure: Callable[[Session, Calibration], Finding]
    spoils: Callable[[Calibration, Calibration], tuple[StepName, ...]] = lambda old, new: ()
    uses_camera: bool = True


def _spoilt_by_geometry(old: Calibration, new: Calibration) -> tuple[StepName, ...]:
    """The side of focus sets the sign of the SLM's phase."""
    same_side = old.alignment is not None and old.geometry.distance_m * new.geometry.distance_m > 0
    return ("beam",) if same_side else ("slm", "beam", "photons")


def _spoilt_by_slm(old: Calibration, new: Calibration) -> tuple[StepName, ...]:
    """The photon level is that of grey 0."""
    same_blank = old.slm and new.slm and abs(old.slm.look_up_table[0] - new.slm.look_up_table[0]) < 10
    return ("beam",) if same_blank else ("beam", "photons")


STEPS = (
    Step(
        "camera",
        "camera",
        "Camera",
        "Switch the laser on and let it warm up. Let the camera reach its temperature, and take its cap off. "
        "Clear the beam from the laser to the camera, close the enclosure and darken the room.",
        measure_camera,
        spoils=lambda old, new: ("dark", "photons"),
    ),
    Step(
        "dark",
        "dark",
        "Darkness",
        "Light the room as it will be during a run, and leave the camera's cap off: this step looks for "
        "stray light as well as the sensor's own.",
        measure_dark,
    ),
    Step(
        "meter",
        "meter",
        "Power meter",
        "Have the photodetector at hand. When asked, put it just in front of the camera so that it takes the "
        "whole beam, and later take it out. If the camera must move to make room, put it back before the "
        "geometry is measured.",
        measure_meter,
        spoils=lambda old, new: ("photons",),
        uses_camera=False,
    ),
    Step(
        "geometry",
        "alignment",
        "Geometry",
        "Take the meter out of the beam, and clamp the camera where it will stay. Check on which side of the "
        "SLM's sharp image it stands: no frame can tell, and the sign of every phase depends on it.",
        measure_geometry,
        spoils=_spoilt_by_geometry,
    ),
    Step(
        "slm",
        "slm",
        "SLM",
        "Leave the polarisers as they will be during a run, and do not touch the table.",
        measure_slm,
        spoils=_spoilt_by_slm,
    ),
    Step(
        "beam",
        "beam",
        "Beam",
        "Do not touch the table. Patterns over the whole beam now show its dust and aberrations, and the "
        "camera's own. If you clean any off, measure the geometry and this step again.",
        measure_beam,
    ),
    Step(
        "photons",
        "photons",
        "Photon counts",
        "Keep the enclosure shut. The camera now follows the filter down to levels that no meter can see.",
        measure_photons,
    ),
)


_SCAN_STEPS = (
    replace(
        STEPS[0],
        instructions=f"{STEPS[0].instructions} Take the sample holder out, and turn the "
        "polarisers so that the blank SLM passes the most light.",
    ),
    *STEPS[1:3],
    Step(
        "slm",
        "slm",
        "SLM",
        "Take the meter and the sample holder out of the beam. Leave the polarisers as they will be during a "
        "run: this step finds the drive that closes the SLM, and how much still leaks.",
        measure_extinction,
        spoils=lambda old, new: ("geometry",),
    ),
    Step(
        "geometry",
        "alignment",
        "Apertures",
        "When asked, put the empty sample holder in. Its square window must be in focus, with darkness all "
        "around it on the camera. This step finds where the sample's spectrum lies on the SLM.",
        measure_relay,
    ),
    replace(STEPS[-1], instructions=f"Take the sample holder out. {STEPS[-1].instructions}"),
)


def steps_for(scanning: bool) -> tuple[Step, ...]:
    return _SCAN_STEPS if scanning else STEPS


def step_named(name: str, scanning: bool = False) -> Step:
    for step in steps_for(scanning):
        if step.name == name.strip().lower():
            return step
    raise LabError(f"There is no step {name!r}; choose from {', '.join(step.name for step in STEPS)}.")


def starting_record(session: Session, earlier: Calibration | None = None) -> Calibration:
    """An empty record for this bench, or the earlier one if it is for this bench."""
    identity = identify(session.bench, session.nominal.wavelength_m)
    if earlier is None:
        return Calibration(bench=identity)
    earlier.bench.require_same(identity)
    # A step measured with a stand-in stays simulated, and one about to be becomes so.
    simulated = tuple(dict.fromkeys((*earlier.bench.simulated_roles, *identity.simulated_roles)))
    record = earlier.with_changes(bench=identity.model_copy(update={"simulated_roles": simulated}))
    return record.for_objects(session.nominal.object_shape)


def run_step(session: Session, record: Calibration, step: Step) -> Calibration:
    """The record with this step measured, and without the steps whose results it has made stale."""
    bench = session.bench
    bench.expect_blemishes(hot_pixels_of(record))
    if step.uses_camera:
        wait_until_cold(bench, session.progress)
    try:
        finding = step.measure(session, record)
    finally:
        with suppress(LabError):  # the step's own error comes first, and closing the bench tries again
            bench.set_em_gain(1)
            if "shutter" not in bench.manual_devices:
                bench.block_beam()
    verdict = Verdict(outcome=finding.outcome, reason=finding.reason, measured=datetime.now().astimezone())
    measured = record.with_changes(**finding.revised, **{step.field: finding.result})
    spoilt = step.spoils(record, measured)
    verdicts = {name: each for name, each in measured.verdicts.items() if name not in spoilt}
    return measured.with_changes(
        verdicts=verdicts | {step.name: verdict}, **{step_named(name).field: None for name in spoilt}
    )
