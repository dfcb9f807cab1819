import re
import shlex
from pathlib import Path

import pytest
import typer

from labapp.cli.app import app

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_python_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for example in re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text("utf-8"), re.DOTALL
    ):
        exec(example, names)
    assert names["mine"].overall.pcc > 0.4
    assert names["scores"].pcc > 0.9 and names["phase_rad"].shape == (256, 256) and not names["doubtful"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_commands_exist(page):
    text, commands = page.read_text("utf-8"), typer.main.get_command(app).commands
    for target in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / target).exists(), target
    for line in re.findall(r"^labapp ([a-z-]+ .*--?\w.*)", text, re.MULTILINE):
        name, *words = shlex.split(line.rstrip("\\"), comments=True)
        known = {
            flag for parameter in commands[name].params for flag in parameter.opts + parameter.secondary_opts
        }
        assert {word for word in words if re.match(r"--?[a-z]", word)} <= known, line
