"""Each serial driver against the bytes that real units are documented or logged to send."""

from contextlib import ExitStack, contextmanager

import pytest

from labapp_drivers.errors import DeviceError, MeterRangeError
from labapp_drivers.protocols import Identity
from labapp_drivers.registry import Context, find_driver
from tests.drivers.support import Transcript, system_port

ELL14_START = [(b"0in", b"0IN0E1140050920201501016800023000\r\n"), (b"0gs", b"0GS00\r\n")]
ELL6_START = [(b"1in", b"1IN061060012320201501001F00000000\r\n"), (b"1gs", b"1GS00\r\n")]
WHEEL_START = [
    (b"\r", b"\x00\x00\rCommand error CMD_NOT_DEFINED\n> "),
    (b"*idn?\r", b"*idn?\rTHORLABS FW102C/FW212C Filter Wheel version 1.04\r> "),
    (b"pcount?\r", b"pcount?\r6\r> "),
    (b"sensors=0\r", b"sensors=0\r> "),
    (b"sensors?\r", b"sensors?\r0\r> "),
]
NO_ERROR = (b"SYST:ERR?\n", b'0,"No error"\r\n')
PM101_SETTINGS = (
    b"SENS:CORR:WAV 633",
    b"SENS:POW:UNIT W",
    b"SENS:CORR 0",
    b"SENS:POW:REF:STAT 0",
    b"SENS:POW:RANG:AUTO 1",
)


def accepted(*commands):
    return [exchange for command in commands for exchange in ((command + b"\n", b""), NO_ERROR)]


PM101_START = [
    (b"*IDN?\n", b"Thorlabs,PM101R,M00123456,1.4.0\r\n"),
    (b"SYST:ERR?\n", b'-113,"Undefined header"\n'),
    NO_ERROR,
    (b"SYST:SENS:IDN?\n", b'"S120C","16060232","2-JUN-2021",1,18,33\n'),
    *accepted(*PM101_SETTINGS, b"INP:FILT 0", b"SENS:AVER 100"),
    (b"SENS:CORR:WAV?\n", b"633\n"),
]
NEWPORT_START = [
    (b"Z?\n", b"1\n"),
    (b"W0633\nU1\nR0\nF3\nG1\nZ0\n", b""),
    (b"W?\n", b"633\n"),
    (b"U?\n", b"1\n"),
]
DEVICES = {
    "ell14": ("filter", {"positions": (0, 270), "densities": (0, 4)}, ELL14_START),
    "ell6": ("shutter", {"address": "1", "open_slot": 2}, ELL6_START),
    "fw102c": ("filter", {"densities": (0, 1, 2, 3, 4, 5)}, WHEEL_START),
    "pm101": ("meter", {}, PM101_START),
    "1830c": ("meter", {}, NEWPORT_START),
}
AT_45 = b"0PO00004600\r\n"


@pytest.fixture(params=["in memory", "system port"])
def talk(request, tmp_path):
    @contextmanager
    def connect(name, *exchanges, start=None, **own):
        role, keys, usual_start = DEVICES[name]
        transcript = Transcript(*(usual_start if start is None else start), *exchanges)
        driver = find_driver(role, name)
        with ExitStack() as stack:
            port, context = transcript.url, Context(clock=transcript.clock)
            if request.param == "system port":
                port, context = stack.enter_context(system_port(transcript, tmp_path)), Context()
            device = driver.connect(driver.options(port=port, **(keys | own)), context)
            stack.callback(device.close)
            yield device
        assert not transcript.unused

    return connect


def test_rotator_identity_and_position(talk):
    with talk("ell14", (b"0gp", b"0PO00003040\r\n"), (b"0gp", b"0POFFFFFFFE\r\n")) as rotator:
        assert rotator.identity() == Identity("Thorlabs ELL14", "11400509", "15")
        assert rotator.position() == pytest.approx(31.02, abs=0.005)
        assert rotator.position() == pytest.approx(-2 / 398.22, abs=1e-6)


def test_rotator_reads_on_past_busy_replies_buttons_and_neighbours(talk):
    reply = b"0GS09\r\n0BS00\r\n1PO00000000\r\n0BO00000010\r\n" + AT_45
    with talk("ell14", (b"0ma00004600", reply), (b"0gp", AT_45)) as rotator:
        assert rotator.move_to(45) == 45


def test_rotator_repeats_a_move_that_went_to_zero(talk):
    at_zero = b"0PO00000000\r\n"
    exchanges = [(b"0ma00004600", at_zero), (b"0gp", at_zero), (b"0ma00004600", AT_45), (b"0gp", AT_45)]
    with talk("ell14", *exchanges) as rotator:
        assert rotator.move_to(45) == 45


def test_mechanical_timeout_is_judged_by_the_position(talk):
    stuck = [(b"0ma00004600", b"0GS02\r\n"), (b"0gp", b"0PO00003040\r\n")]
    with talk("ell14", stuck[0], (b"0gp", AT_45), *stuck * 3) as rotator:
        assert rotator.move_to(45) == 45
        with pytest.raises(DeviceError, match=r"stopped at 31\.02 degrees instead of 45\.00.*3 attempts"):
            rotator.move_to(45)


@pytest.mark.parametrize(
    ("status", "words"), [(b"0D", "over-current"), (b"08", "thermal"), (b"7F", "unknown")]
)
def test_a_motor_in_trouble_is_not_driven_again(talk, status, words):
    exchange = (b"0ma00004600", b"0GS" + status + b"\r\n")
    with talk("ell14", exchange) as rotator, pytest.raises(DeviceError, match=words):
        rotator.move_to(45)


def test_a_reply_short_of_a_digit_is_asked_for_again(talk):
    with talk("ell14", (b"0gp", b"0PO0000460\r\n"), (b"0gp", AT_45)) as rotator:
        assert rotator.position() == 45


def test_rotator_takes_its_scale_from_the_unit_and_can_home(talk):
    start = [(b"0in", b"0IN161140050920201501016800010000\r\n"), ELL14_START[1]]
    home = [(b"0ho0", b"0PO00000000\r\n"), (b"0gp", b"0PO00000000\r\n")]
    move = [(b"0ma00004000", b"0PO00004000\r\n"), (b"0gp", b"0PO00004000\r\n")]
    with talk("ell14", *move, start=start + home, home=True) as rotator:
        assert rotator.move_to(90) == 90


def test_a_coating_may_cross_zero(talk):
    at_405 = [(b"0ma00004600", AT_45), (b"0gp", AT_45)]
    with talk("ell14", *at_405, positions=(200, 470)) as rotator:
        assert rotator.move_to(405) == 405


def test_a_slider_is_not_taken_for_a_rotator(talk):
    start = [(b"0in", b"0IN061060012320201501001F00000000\r\n")]
    with pytest.raises(DeviceError, match="is an ELL6, not an ELL14"), talk("ell14", start=start):
        pass


@pytest.mark.parametrize("open_slot", [1, 2])
def test_shutter(talk, open_slot):
    back = [(b"1bw", b"1PO00000000\r\n"), *[(b"1gp", b"1PO00000000\r\n")] * 2]
    forth = [(b"1fw", b"1PO0000001F\r\n"), *[(b"1gp", b"1PO0000001F\r\n")] * 2]
    with talk("ell6", *back, *forth, (b"1gp", b"1PO00000010\r\n"), open_slot=open_slot) as shutter:
        for is_open in (open_slot == 1, open_slot == 2):
            shutter.set_open(is_open)
            assert shutter.is_open() is is_open
        assert shutter.is_open(), "half-way lets light through"


def test_wheel(talk):
    exchanges = [(b"pos?\r", b"pos?\r3\r> "), (b"pos=4\r", b"pos=4\r> "), (b"pos?\r", b"pos?\r4\r> ")]
    with talk("fw102c", *exchanges, (b"pos=7\r", b"pos=7\rCommand error CMD_ARG_INVALID\n> ")) as wheel:
        assert wheel.identity() == Identity("THORLABS FW102C/FW212C Filter Wheel", firmware="1.04")
        assert (wheel.position(), wheel.move_to(4)) == (3, 4)
        with pytest.raises(DeviceError, match="CMD_ARG_INVALID"):
            wheel.move_to(7)


def test_wheel_with_other_slots_than_the_bench_file(talk):
    start = [*WHEEL_START[:2], (b"pcount?\r", b"pcount?\r12\r> ")]
    with pytest.raises(DeviceError, match=r"12 slots.*6 densities"), talk("fw102c", start=start):
        pass


def test_pm101_reading_and_sensor(talk):
    exchanges = [
        (b"MEAS:POW?\n", b"3.34e-5\n"),
        (b"STAT:QUES:COND?\n", b"256\n"),
        (b"SYST:SENS:IDN?\n", b'"S120C","16060232","2-JUN-2021",1,18,33\n'),
        (b"SENS:CORR:WAV?\n", b"633\n"),
        (b"STAT:QUES:COND?\n", b"256\n"),
    ]
    with talk("pm101", *exchanges) as meter:
        assert meter.identity() == Identity("Thorlabs PM101R", "M00123456", "1.4.0")
        assert meter.read_w() == 3.34e-5
        settings = meter.settings()
    assert (settings["sensor"], settings["sensor_serial"], settings["calibration_due"]) == (
        "S120C",
        "16060232",
        True,
    )


@pytest.mark.parametrize(("reading", "flags"), [(b"9.9E37", b"0"), (b"-INFINITY", b"0"), (b"1e-3", b"8")])
def test_pm101_out_of_range(talk, reading, flags):
    exchanges = [(b"MEAS:POW?\n", reading + b"\n"), (b"STAT:QUES:COND?\n", flags + b"\n")]
    with talk("pm101", *exchanges) as meter, pytest.raises(MeterRangeError):
        meter.read_w()


def test_pm101_zero_waits_and_notices_failure(talk):
    zero, ask = (b"SENS:CORR:COLL:ZERO\n", b""), b"SENS:CORR:COLL:ZERO:STAT?\n"
    failure = [zero, (ask, b"0\n"), (b"SYST:ERR?\n", b'-200,"Execution error"\n'), NO_ERROR]
    with talk("pm101", zero, (ask, b"1\n"), (ask, b"0\n"), NO_ERROR, *failure) as meter:
        meter.zero()
        with pytest.raises(DeviceError, match=r"zeroing failed.*Execution error"):
            meter.zero()


def test_pm101_with_a_thermopile_is_asked_neither_to_average_nor_to_zero(talk, monkeypatch):
    monkeypatch.setattr("labapp_drivers.serial_devices.pm101._THERMAL_SETTLING_S", 0)
    sensor = (b"SYST:SENS:IDN?\n", b'"S401C","1","2-JUN-2021",2,18,289\n')
    start = [*PM101_START[:3], sensor, *accepted(*PM101_SETTINGS), PM101_START[-1]]
    dark, lit = (
        [(b"MEAS:POW?\n", power + b"\n"), (b"STAT:QUES:COND?\n", b"0\n")] * 8 for power in (b"2e-6", b"5e-5")
    )
    with talk("pm101", *dark, *lit, start=start) as meter:
        meter.zero()
        assert meter.read_w() == pytest.approx(4.8e-5)


def test_pm101_names_the_setting_that_it_refused(talk):
    refusal = [(b"SENS:POW:UNIT W\n", b""), (b"SYST:ERR?\n", b'-221,"Settings conflict"\n'), NO_ERROR]
    with (
        pytest.raises(DeviceError, match=r"S120C it refused SENS:POW:UNIT W: -221"),
        talk("pm101", start=[*PM101_START[:6], *refusal]),
    ):
        pass


def newport_reading(text, status=b"128"):
    return [(b"D?\n", text + b"\n"), (b"Q?\n", status + b"\n")]


def test_1830c_number_forms_and_retries(talk):
    ranging = newport_reading(b"2E-9", b"136") + newport_reading(b"3E-9", b"32")
    exchanges = [*newport_reading(b"+.11E-9"), (b"D?\n", b"\n"), *ranging, *newport_reading(b"9E-9")]
    with talk("1830c", *exchanges) as meter:
        assert [meter.read_w(), meter.read_w()] == [0.11e-9, 9e-9]


def test_1830c_zero_and_its_loss(talk):
    zero = [(b"Z0\n", b""), *newport_reading(b"1E-9"), (b"Z1\n", b""), (b"Z?\n", b"1\n")]
    with talk("1830c", *zero, (b"Z?\n", b"1\n"), *newport_reading(b"0E-9"), (b"Z?\n", b"0\n")) as meter:
        meter.zero()
        assert meter.read_w() == 0
        with pytest.raises(DeviceError, match="lost its zero"):
            meter.read_w()
