"""Bench files as people save and type them."""

import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from labapp.bench_file import PRESETS, OpticsTable, SimulationTable, load_bench, parse_bench, preset_text
from labapp_drivers.registry import driver_names, find_driver
from labapp_recon.errors import LabError
from labapp_recon.geometry import STANDARD_GEOMETRY

HARDWARE = preset_text("hardware").replace('port = ""', 'port = "COM3"')


def meaning(config):
    return config.optics, config.simulation, dict(config.devices)


def edited(old, new):
    assert old in HARDWARE
    return HARDWARE.replace(old, new, 1)


@pytest.mark.parametrize("preset", ["standard", "misaligned", "hardware"])
def test_presets_describe_the_standard_optics(preset):
    config = parse_bench(preset_text(preset))
    assert config.geometry == STANDARD_GEOMETRY
    assert (config.is_simulated, config.is_ideal) == (preset != "hardware", preset == "standard")


@pytest.mark.parametrize("preset", PRESETS)
def test_every_commented_alternative_is_valid(preset):
    text = re.sub(r"^# (\[[\w.\[\]]+\]|\w+ = )", r"\1", preset_text(preset), flags=re.MULTILINE)
    assert set(parse_bench(text).devices) >= set(parse_bench(preset_text(preset)).devices)


@pytest.mark.parametrize(
    "saved",
    [
        b"\xef\xbb\xbf" + HARDWARE.encode(),
        HARDWARE.replace("\n", "\r\n").encode(),
        HARDWARE.replace("\n", " \t\n\n  ").encode(),
        HARDWARE.replace(" = ", "\xa0=\xa0").encode(),
        HARDWARE.upper().encode(),
        HARDWARE.replace('"', "").encode(),
        re.sub('"(.*?)"', "\u201c\\1\u201d", HARDWARE).encode(),
        HARDWARE.replace("[[filter]]", "[filter]").encode(),
    ],
    ids=["BOM", "CRLF", "blanks", "no-break spaces", "capitals", "no quotes", "curly quotes", "one filter"],
)
def test_other_ways_to_save_it(saved, tmp_path):
    (tmp_path / "bench.toml").write_bytes(saved)
    assert meaning(load_bench(tmp_path / "bench.toml")) == meaning(parse_bench(HARDWARE))


@pytest.mark.parametrize("quote", ["", '"'])
@pytest.mark.parametrize(
    ("clean", "typed"),
    [
        ("wavelength_nm = 632.8", "632.8 nm"),
        ("wavelength_nm = 632.8", "0.6328um"),
        ("pixel_um = 8", "8\u00b5m"),
        ("pixel_um = 8", "8 \u03bcm"),
        ("pixel_um = 8", "8e-6 m"),
        ("pixel_um = 8", "8 UM"),
        ("pixel_um = 8", "8."),
        ("defocus_mm = 400", "40 cm"),
        ("exposure_ms = 100", "0.1 s"),
        ("refresh_hz = 60", "60Hz"),
        ("floor_nw = 50", "0.05 µW"),
        ("uncertainty_percent = 3", "3 %"),
        ("quantum_efficiency = 0.6", ".6"),
        ("open_slot = 2", "2"),
        ("format = 1", "1"),
    ],
)
def test_values_with_units(clean, typed, quote):
    text = edited(clean, f"{clean.split()[0]} = {quote}{typed}{quote}")
    assert meaning(parse_bench(text)) == meaning(parse_bench(HARDWARE))


@pytest.mark.parametrize("typed", ["-50", "-50 C", "-50°C", "223.15 K"])
def test_temperatures(typed):
    config = parse_bench(edited("# temperature_c = -50", f"temperature_c = {typed}"))
    assert config.layout.camera.temperature_c == -50


def test_names_are_any_case_but_properties_are_the_cameras_own():
    text = edited("[slm]", "[Camera.Names]\nEM_Gain = 'My Gain'\n[Camera.Properties]\nOffset = 200\n[slm]")
    camera = parse_bench(text.replace("[camera]", "[Camera]")).layout.camera
    assert (camera.names.em_gain, camera.properties) == ("My Gain", {"Offset": 200})


def test_paths_start_beside_the_file(tmp_path):
    (tmp_path / "bench.toml").write_text(edited("# cfg =", "cfg ="))
    assert load_bench(tmp_path / "bench.toml").layout.camera.cfg == tmp_path.resolve() / "MMConfig.cfg"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "wavelength_nm",
            "wavelenght_nm",
            r"\[optics\] wavelenght_nm is not known; did you mean wavelength_nm\?$",
        ),
        ("pixel_um = 8", "pixel = 8 um", r"\[camera\] pixel is not known; did you mean pixel_um\?$"),
        ("[meter]", "[metre]", "metre is not known; did you mean meter"),
        ("[slm]", "[camera.names]\nemgain = 'G'\n[slm]", r"did you mean names\.em_gain"),
        ('"ell14"', '"ell41"', "no filter driver 'ell41'; choose from ell14, fw102c, manual"),
        ('driver = "pm101"', "", r"\[meter\] driver is missing; choose from 1830c, manual, pm101"),
        ("632.8", "632,8", "decimals with a point"),
        ("632.8", "632,8 nm", "decimals with a point"),
        ("632.8", "0.6328", "wavelength_nm = 0.6328: .* greater than or equal to 100"),
        ("632.8", "632.8 ms", r"wavelength_nm: 'ms' .* not a unit that converts to nm\.$"),
        ("632.8", "nan", "finite"),
        ("pixel_um = 8", "pixel_um = true", "pixel_um = True"),
        ("[1002, 1004]", "1002x1004", "square brackets"),
        ("[1002, 1004]", "[1002]", "shape has too few numbers"),
        ("[0, 270] ", "[0°, 270°]", r"line 50.*\n  positions = \[0°, 270°\]"),
        ("[0, 270] ", "[0, 90, 270]", "equally many"),
        ("# cfg = 'MMConfig.cfg'", 'cfg = "C:\\Users\\mm.cfg"', "single quotes"),
        ("# region = [0, 0,", "region = [600, 0,", "beyond the 1002 x 1004 sensor"),
        ("[256, 256]", "[800, 256]", "beyond the 768 x 1024 panel"),
        ("open_slot = 2", "", "open_slot is missing"),
        ("reduction = 2.3", "reduction = 2.3\nReduction = 1", "reduction twice"),
        ("format = 1", "format = 2", "format 2; this version of labapp reads format 1"),
        ("format = 1", "format = " + "[" * 5000, "not valid TOML"),
    ],
)
def test_a_mistake_is_named(old, new, message):
    with pytest.raises(LabError, match=message):
        parse_bench(edited(old, new))


def test_all_mistakes_are_reported_at_once():
    with pytest.raises(LabError, match=r"(?s)\[optics\] defocus_mm is missing.*\[slm\] pixel_um = -36"):
        parse_bench(edited("defocus_mm = 400", "").replace("pixel_um = 36", "pixel_um = -36"))


@pytest.mark.parametrize(
    ("content", "message"),
    [(HARDWARE.encode("utf-16"), "Save it as UTF-8"), (b"#" * 1_000_001, "too large"), (b"", "is missing")],
    ids=["UTF-16", "huge", "empty"],
)
def test_files_that_are_no_bench_files(content, message, tmp_path):
    (tmp_path / "bench.toml").write_bytes(content)
    with pytest.raises(LabError, match=message):
        load_bench(tmp_path / "bench.toml")


ASSIGNMENTS = re.findall(r"^\w+ = .*$", HARDWARE, re.MULTILINE)
ODD_VALUES = ["", "0", "-1", "1e999", "9" * 5000, "[]", "[[1]]", "{}", "{a = 1}", "true", "2020-01-01", "' '"]


@given(st.lists(st.tuples(st.sampled_from(ASSIGNMENTS), st.sampled_from(ODD_VALUES) | st.text(max_size=8))))
def test_any_value_gives_a_bench_or_a_message(edits):
    for line, value in edits:
        try:
            config = parse_bench(edited(line, f"{line.split()[0]} = {value}"))
            assert config.geometry.wavelength_m > 0
        except LabError as error:
            assert len(str(error)) < 1000


def test_stand_ins_are_chosen_by_name():
    config = parse_bench(HARDWARE)
    assert config.with_simulated("Meter, camera").simulated_roles == ("camera", "meter")
    assert config.with_simulated("all").is_simulated
    with pytest.raises(LabError, match="Cannot simulate 'laser': choose from camera, slm, filter"):
        config.with_simulated("laser")


def test_the_manual_lists_every_key():
    docs = Path(__file__).parents[2] / "docs"
    manual = "".join((docs / page).read_text("utf-8") for page in ("bench-file.md", "instruments.md"))
    roles = ("camera", "slm", "filter", "shutter", "meter")
    tables = [find_driver(role, name).options for role in roles for name in driver_names(role)]
    keys = {key for table in (*tables, OpticsTable, SimulationTable) for key in table.model_fields}
    assert {key for key in keys if f"`{key}`" not in manual and f".{key}]`" not in manual} == set()
