"""Small JSON files that people may also write by hand."""

import json
from collections.abc import Mapping
from pathlib import Path

from pydantic import BaseModel, ValidationError

from labapp.files import atomic_output
from labapp_recon.errors import LabError

MAX_FILE_BYTES = 1_000_000


def read_json[Model: BaseModel](path: Path, model: type[Model], noun: str) -> Model:
    if not path.is_file():
        raise LabError(f"There is no {noun} {path}.")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise LabError(f"{path} is too large to be a {noun} (over {MAX_FILE_BYTES // 10**6} MB).")
    content = path.read_bytes()
    try:
        return model.model_validate_json(content.decode(json.detect_encoding(content)))
    except UnicodeDecodeError as error:
        raise LabError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except ValidationError as error:
        raise LabError(f"{path} is not a {noun} that this labapp reads. {_cause(error)}.") from error


def checked_fields[Model: BaseModel](model: type[Model], fields: Mapping[str, object], noun: str) -> Model:
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        raise LabError(f"That is not a {noun}. {_cause(error)}.") from error


def _cause(error: ValidationError) -> str:
    """Another kind of file, or a newer one, explains all the other problems."""
    problem = min(error.errors(), key=lambda each: each["loc"] not in (("format",), ("version",)))
    place = " ".join(f"(number {part + 1})" if isinstance(part, int) else part for part in problem["loc"])
    return ": ".join(filter(None, [place, problem["msg"]]))


def write_json(path: Path, content: BaseModel) -> None:
    encoded = content.model_dump_json(indent=2).encode()
    if len(encoded) > MAX_FILE_BYTES:
        raise LabError(f"{path} would be over {MAX_FILE_BYTES // 10**6} MB. Shorten the notes.")
    with atomic_output(path, overwrite=True) as scratch:
        scratch.write_bytes(encoded)
