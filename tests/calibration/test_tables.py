"""Meter logs and filter tables, as people save them."""

import numpy as np
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from labapp_calibration.existing.filter_table import read_filter_table
from labapp_calibration.existing.meter_log import read_meter_log
from labapp_recon.errors import LabError


def saved(tmp_path, text, encoding="utf-8"):
    path = tmp_path / "table.csv"
    path.write_bytes(text.encode(encoding))
    return path


@pytest.mark.parametrize(
    "text",
    [
        "Power (W)\n1e-6\n3e-6\n",
        "\ufeffPower meter log\r\n\r\nSample;POWER [mW]\r\n0;0,001\r\n;\r\n1;0,003\r\n",
        "Time\tPower\ns\tµW\n0\t1\n1\t3\n",
        "Power,Time\n1000 nW,0\n3000 nW,1\n",
        "Time Power (uW)\n0 1.0\n1 3.0\n",
        '"n","Power (W)"\n"0","1,0E-6"\n"1","3,0E-6"\nMean,2e-6\n',
        "n,Power (dBm)\n0,-30\n1,-25.228787453\n",
    ],
)
def test_a_meter_log_reads_the_same_in_any_spelling(tmp_path, text):
    log = read_meter_log(saved(tmp_path, text))
    assert (log.rows, log.mean_w) == (2, pytest.approx(2e-6))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("n,Power (W)\n", "no readings under"),
        ("n,Power\n0,1\n", "no unit"),
        ("n,Power (A)\n0,1\n", "not a power in W"),
        ("n,Power (W)\n0,1e-6\n1,9.9E37\n", "line 3.*over its range"),
        ("n,Power (W)\n0,1e-6\n1,NaN\n", "line 3"),
        ("n,Power (W)\n0,1,5E-6\n", "commas also mark decimals"),
        ("n;Power (nW)\n0;1,234\n", "decimals or thousands"),
        ("Power (W),Power (W)\n1,2\n", "2 columns"),
    ],
)
def test_a_doubtful_meter_log_is_refused_with_the_cause(tmp_path, text, cause):
    with pytest.raises(LabError, match=cause):
        read_meter_log(saved(tmp_path, text))


def test_utf16_is_named(tmp_path):
    with pytest.raises(LabError, match="UTF-8"):
        read_meter_log(saved(tmp_path, "Power (W)\n1\n", "utf-16"))


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    powers=st.lists(st.floats(-1e-9, 1e-3), min_size=1, max_size=8),
    separator=st.sampled_from(";\t"),
    mark=st.sampled_from(".,"),
    line_end=st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
)
def test_any_readings_survive_any_dialect(tmp_path_factory, powers, separator, mark, line_end):
    lines = [f"{index}{separator}{power:.6E}".replace(".", mark) for index, power in enumerate(powers)]
    text = line_end.join(["Logged today", f"n{separator}Power (W)", *lines])
    log = read_meter_log(saved(tmp_path_factory.mktemp("log"), text))
    assert log.rows == len(powers)
    assert log.mean_w == pytest.approx(sum(powers) / len(powers), rel=1e-5, abs=1e-14)


@pytest.mark.parametrize(
    "text",
    [
        "600,10\n700,20\n",
        "NE10A\nWavelength (nm);% Transmission\n700;20,0\n600;10,0\n1.000;5,5\n",
        "Transmission (fraction)\tWavelength (µm)\n0.1\t0.6\n0.2\t0.7\n",
        "Wavelength,Optical density\n600,1\n700,0.69897\n",
        "Wavelength,T,OD\nnm,%,\n500,n/a,\n600,10,1\n700,20,0.7\n",
    ],
)
def test_a_filter_table_reads_the_same_in_any_spelling(tmp_path, text):
    assert read_filter_table(saved(tmp_path, text)).transmission_at(650e-9) == pytest.approx(0.15, rel=1e-4)


def test_a_workbook_with_notes_beside_the_table(tmp_path):
    book = openpyxl.Workbook()
    for row in (
        ["Item ND10"],
        [None, "Wavelength (nm)", "% Transmission"],
        ["Typical", 600, 0.1],
        [None, 700, 0.2],
    ):
        book.active.append(row)
    book.active["C3"].number_format = book.active["C4"].number_format = "0.0%"
    book.save(tmp_path / "filter.xlsx")
    assert read_filter_table(tmp_path / "filter.xlsx").transmission_at(650e-9) == pytest.approx(0.15)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("600,1.1\n700,1.2\n", "percent, fractions or optical densities"),
        ("400,10\n500,20\n", "covers 400 to 500 nm"),
        ("600,n/a\n700,20\n", "no usable transmission"),
        ("Wavelength,T (%),T (%)\n600,1,2\n700,1,2\n", "several filters"),
        ("600,10,1\n700,20,2\n", "which columns"),
        ("600,10\n600,30\n700,20\n", "listed twice"),
    ],
)
def test_a_doubtful_filter_table_is_refused_with_the_cause(tmp_path, text, cause):
    with pytest.raises(LabError, match=cause):
        read_filter_table(saved(tmp_path, text)).transmission_at(650e-9)


@pytest.mark.parametrize(("name", "rows", "mean_w"), [("01_0", 120, 4.29964e-11), ("07_0", 243, 1.07681e-06)])
def test_real_meter_logs(test_data, name, rows, mean_w):
    log = read_meter_log(test_data / f"measured/power-meter/data_powermeter_{name}.csv")
    assert (log.rows, log.mean_w, log.wavelength_m) == (rows, pytest.approx(mean_w, rel=1e-5, abs=0), 401e-9)


@pytest.mark.parametrize(
    ("name", "percent"), [("NE10A.txt", 10.055), ("Firecrest-ND18-1.2mm-52mm-LYR.CSV", 1.842)]
)
def test_real_filter_tables(test_data, name, percent):
    table = read_filter_table(test_data / "measured/nd-filter" / name)
    assert table.transmission_at(633e-9) * 100 == pytest.approx(percent, abs=5e-4)


def test_arrays_serve_as_tables():
    log = read_meter_log(np.array([1e-9, 3e-9]))
    assert (log.rows, log.mean_w) == (2, pytest.approx(2e-9))
    assert read_filter_table(np.array([[640e-9, 0.3], [600e-9, 0.1]])).transmission_at(
        630e-9
    ) == pytest.approx(0.25)
    for read, source, cause in (
        (read_meter_log, np.ones((2, 2)), "readings,"),
        (read_meter_log, np.array([np.nan]), "finite"),
        (read_meter_log, [1.0], "not a list"),
        (read_filter_table, np.array([[633.0, 10.0]]), "in metres"),
    ):
        with pytest.raises(LabError, match=cause):
            read(source)
