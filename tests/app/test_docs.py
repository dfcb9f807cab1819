import re
import shlex
from pathlib import Path

import numpy as np
import pytest
import typer

import labapp
from labapp.cli.app import app
from labapp.views import manual
from tests.calibration.support import bench_text

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples_of(page):
    names = {}
    for example in re.findall(r"```python\n(.*?)```", manual.pages()[page], re.DOTALL):
        exec(example, names)
    return names


def test_the_python_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = examples_of("python")
    assert names["scores"].pcc > 0.9 and names["phase_rad"].shape == (256, 256) and not names["flagged"]
    assert examples_of("adding-a-method")["mine"].overall.pcc > 0.4


def test_the_tutorials_commands_run(cli):
    """As they stand. Only the bench file that they write gives way to a small one, for speed."""
    for line in re.findall(r"^labapp (.*)", manual.pages()["tutorial"], re.MULTILINE):
        done = cli(*shlex.split(line))
        assert done.status == 0, (line, done.err)
        if line.startswith("init"):
            Path("bench.toml").write_text(bench_text(preset="standard"), "utf-8")
    assert labapp.evaluate("result.h5").overall.pcc > 0.9
    with labapp.Result("cells-result.h5") as cells:
        assert not cells.flagged.any() and np.ptp(cells.phase[0]) > 0.5
    for name in ("tutorial-phase.png", "tutorial-cells.png", "cal-report.html", "cells.tif"):
        assert Path(name).stat().st_size > 1000


def test_the_reference_has_every_public_name():
    public = [name for name in dir(labapp) if name[0] != "_" and callable(getattr(labapp, name))]
    ours = [name for name in public if getattr(labapp, name).__module__.startswith("labapp")]
    assert [name for name in ours if not re.search(rf"\b{name}\b", manual.pages()["python"])] == []
    assert "- `photons`: Light levels" in manual.pages()[manual.FUNCTIONS]


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_commands_exist(page):
    text, commands = page.read_text("utf-8"), typer.main.get_command(app).commands
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.MULTILINE)
            assert anchor in map(manual.anchor_of, headings), f"{target}#{anchor}"
    for line in re.findall(r"^labapp ([a-z-]+ .*--?\w.*)", text, re.MULTILINE):
        name, *words = shlex.split(line.rstrip("\\"), comments=True)
        known = {
            flag for parameter in commands[name].params for flag in parameter.opts + parameter.secondary_opts
        }
        assert {word for word in words if re.match(r"--?[a-z]", word)} <= known, line
