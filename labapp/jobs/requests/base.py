"""A job's request is written once. The function, the command and the window are all made from it.

Requests import nothing heavy, so that `labapp --help` is quick.
"""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import Field, dataclass, fields
from functools import cache
from importlib import import_module
from typing import Annotated, Any, ClassVar, ForwardRef, get_args, get_origin

from labapp_recon.errors import LabError
from labapp_recon.progress import Progress, silent
from labapp_recon.threads import budgeted


@dataclass(frozen=True)
class Option:
    """Marks a field, or a builder's parameter, as one that can be typed."""

    help: str
    flag: str | None = None  # if it is not the field's name
    parse: Callable[[Any, str], Any] | None = None  # from the typed text and the flag
    positional: bool = False
    repeated: bool = False
    opposite: str | None = None  # the flag that says False


@dataclass(frozen=True)
class Built:
    """Marks a field as made from several options: the parameters of `build`."""

    build: Callable[..., Any]


@dataclass(frozen=True, kw_only=True)
class Validated:
    """A field whose type is quoted may hold something heavy, such as an array; its job checks that one."""

    def __post_init__(self) -> None:
        from pydantic import ValidationError

        for field in fields(self):
            value = getattr(self, field.name)
            if value is field.default or (validator := _validator(field)) is None:
                continue
            try:
                plain = value.tolist() if hasattr(value, "tolist") else value
                object.__setattr__(self, field.name, validator.validate_python(plain))
            except ValidationError as error:
                problem = error.errors()[0]["msg"].removeprefix("Input ")
                raise LabError(f"{field.name} cannot be {value!r:.60}: it {problem}.") from None


@dataclass(frozen=True, kw_only=True)
class Request[Outcome](Validated):
    job: ClassVar[str]  # the module, under labapp, whose `run` takes this request
    progress: Progress = silent

    def run(self) -> Outcome:
        with budgeted():
            outcome: Outcome = import_module(f"labapp.{self.job}").run(self)
        return outcome


@cache
def _validator(field: Field[Any]) -> Any:
    from pydantic import TypeAdapter

    hint: Any = field.type
    if isinstance(get_args(hint)[0] if get_origin(hint) is Annotated else hint, ForwardRef | str):
        return None
    hint = Callable if hint is Progress else hint
    return TypeAdapter(hint, config={"arbitrary_types_allowed": True})


def as_function[**Arguments, Outcome](
    kind: Callable[Arguments, Request[Outcome]], name: str
) -> Callable[Arguments, Outcome]:
    def function(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Outcome:
        return kind(*arguments, **keywords).run()

    parameters = [each.replace(annotation=each.empty) for each in inspect.signature(kind).parameters.values()]
    described = [
        f"{each.name}: {marker.help}" for each, marker in _marked(kind) if isinstance(marker, Option)
    ]
    function.__name__ = function.__qualname__ = name
    function.__module__ = "labapp"
    function.__doc__ = "\n".join([inspect.getdoc(kind) or "", "", *described])
    function.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return function


def _marked(build: Callable[..., Any]) -> list[tuple[inspect.Parameter, Option | Built]]:
    return [
        (parameter, marker)
        for parameter in inspect.signature(build).parameters.values()
        for marker in getattr(parameter.annotation, "__metadata__", ())
        if isinstance(marker, Option | Built)
    ]


def options_of(build: Callable[..., Any]) -> dict[str, tuple[inspect.Parameter, Option]]:
    """All that can be typed, by flag, with underscores for hyphens."""
    options: dict[str, tuple[inspect.Parameter, Option]] = {}
    for parameter, marker in _marked(build):
        options |= (
            options_of(marker.build)
            if isinstance(marker, Built)
            else {marker.flag or parameter.name: (parameter, marker)}
        )
    return options


def flag_of(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def from_options[Outcome](build: Callable[..., Outcome], typed: Mapping[str, Any], **others: Any) -> Outcome:
    """A request from options as the command line takes them. None and "" stand for one that is left out."""
    typed = {name: value for name, value in typed.items() if value not in (None, "")}
    for parameter, marker in _marked(build):
        if isinstance(marker, Built):
            if parameter.default is parameter.empty or options_of(marker.build).keys() & typed.keys():
                others[parameter.name] = from_options(marker.build, typed)
        elif (name := marker.flag or parameter.name) in typed:
            others[parameter.name] = marker.parse(typed[name], flag_of(name)) if marker.parse else typed[name]
    return build(**others)
