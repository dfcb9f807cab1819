"""Makes a command of a request: each option is read from the request's own fields."""

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import Annotated, Any, get_args

import typer

from labapp.cli.terminal import progress_bar
from labapp.jobs.requests.base import Option, Request, flag_of, from_options, options_of
from labapp_recon.errors import LabError

Command = Callable[..., None]

app = typer.Typer(
    help="Calibration, acquisition and live phase retrieval in very little light. Alone: the window.",
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def command(name: str, *kinds: Callable[..., Request[Any]]) -> Callable[[Command], Command]:
    """The function gets `typed`, the options of `kinds` that were given, and then its own."""

    def register(function: Command) -> Command:
        each_options = [options_of(kind) for kind in kinds]
        options = {
            flag: next(each[flag] for each in each_options if flag in each)
            for each in each_options
            for flag in each
        }

        def invoke(**values: Any) -> None:
            typed = {flag: values.pop(f"{flag}_") for flag in options}
            function({flag: value for flag, value in typed.items() if value not in (None, [])}, **values)

        parameters = [
            _parameter(flag, *option, all(flag in each for each in each_options))
            for flag, option in options.items()
        ]
        own = list(inspect.signature(function).parameters.values())[1:]
        parameters += [each.replace(kind=each.KEYWORD_ONLY) for each in own]
        invoke.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        invoke.__annotations__ = {each.name: each.annotation for each in parameters}
        app.command(name, help=kinds[0].__doc__)(invoke)
        return function

    return register


def _parameter(flag: str, field: inspect.Parameter, option: Option, always_needed: bool) -> inspect.Parameter:
    """Its default is None, so that the request's own default is the only one."""
    declared, default = get_args(field.annotation)[0], field.default
    plain = next((kind for kind in (bool, int, float) if declared in (kind, kind | None)), str)
    kind: Any = list[str] if option.repeated else str if option.parse and plain is not bool else plain
    shown = (
        ",".join(map(str, default))
        if isinstance(default, tuple)
        else ""
        if default in (None, field.empty) or plain is bool
        else str(default)
    )
    text = option.help + (f" Default: {shown}." if shown and "efault" not in option.help else "")
    flags = [
        flag_of(flag) + (f"/{flag_of(option.opposite)}" if option.opposite else ""),
        *["-o"] * (flag == "output"),
    ]
    marker = (
        typer.Argument(metavar=flag.upper(), help=text)
        if option.positional
        else typer.Option(*flags, help=text, show_default=False)
    )
    required = always_needed and default is field.empty
    return inspect.Parameter(
        f"{flag}_",
        field.KEYWORD_ONLY,
        default=field.empty if required else None,
        annotation=Annotated[kind | None, marker],
    )


def run[Outcome](
    kind: Callable[..., Request[Outcome]], typed: Mapping[str, Any], subject: str = "", **others: Any
) -> Outcome:
    """`subject` names the case, for a command of several. An option that would be ignored is a mistake."""
    if unused := [flag for flag in typed if flag not in options_of(kind)]:
        raise LabError(f"{flag_of(unused[0])} does not apply to {subject}.")
    if "operator" in inspect.signature(kind).parameters:
        from labapp.bench.terminal_operator import TerminalOperator

        others["operator"] = TerminalOperator()
    if "on_damage" in inspect.signature(kind).parameters:
        others["on_damage"] = partial(typer.echo, err=True)
    with progress_bar() as progress:
        return from_options(kind, typed, progress=progress, **others).run()
