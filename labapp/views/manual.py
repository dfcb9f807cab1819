"""The manual's pages, as Markdown and as HTML."""

import inspect
import re
from functools import cache
from pathlib import Path

from markdown_it import MarkdownIt

import labapp

_PACKAGE = Path(labapp.__file__).parent
FOLDER = (
    _PACKAGE / "docs" if (_PACKAGE / "docs").is_dir() else _PACKAGE.with_name("docs")
)  # a wheel; a checkout
FUNCTIONS = "functions"  # the one page that is written from the code

# In the order of reading. Any other page follows them.
_ORDER = """tutorial operator-guide measuring time-lapse command-line safety bench-file instruments
calibration simulator methods specimens training importing holograms ptychography ptychography-bench
ptychography-microscope python functions adding-a-method writing-a-driver""".split()  # noqa: SIM905


@cache
def pages() -> dict[str, str]:
    """Each page's Markdown, by its file's stem."""
    texts = {path.stem: path.read_text("utf-8") for path in sorted(FOLDER.glob("*.md"))}
    texts[FUNCTIONS] = _functions_page()
    return {name: texts[name] for name in dict.fromkeys([*_ORDER, *texts])}


def title_of(name: str) -> str:
    return pages()[name].partition("\n")[0].removeprefix("# ")


def anchor_of(heading: str) -> str:
    """As GitHub makes it, so that the same links serve there."""
    return re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")


def html_of(name: str) -> str:
    markdown = MarkdownIt().enable("table")
    tokens = markdown.parse(pages()[name])
    for index, token in enumerate(tokens):
        if token.type == "heading_open":
            token.attrSet("id", anchor_of(tokens[index + 1].content))
    return str(markdown.renderer.render(tokens, markdown.options, {}))


def _functions_page() -> str:
    sections = ["# Every function", "The [Python reference](python.md) says what each one gives."]
    for name, function in inspect.getmembers(labapp, inspect.isfunction):
        if function.__name__ == name and not name.startswith("_"):
            parameters = inspect.signature(function).parameters.values()
            shown = [_shown(each) for each in parameters]
            shown.insert(sum(each.kind is not each.KEYWORD_ONLY for each in parameters), "*")
            text = re.sub(r"^(\w+): ", r"- `\1`: ", inspect.getdoc(function) or "", flags=re.MULTILINE)
            sections += [f"## {name}", f"`labapp.{name}({', '.join(shown)})`", text]
    return "\n\n".join(sections)


def _shown(parameter: inspect.Parameter) -> str:
    if parameter.default is parameter.empty:
        return parameter.name
    return f"{parameter.name}={'...' if callable(parameter.default) else repr(parameter.default)}"
