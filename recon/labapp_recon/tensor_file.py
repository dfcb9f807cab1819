"""A safetensors file whose header says what it is, in which format version, and describes it in JSON."""

import zlib
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from labapp_recon.errors import LabError

FORMAT_VERSION = 2  # it only added to version 1
MAX_FILE_BYTES = 2**30


def write_tensor_file(path: Path, kind: str, header: BaseModel, tensors: dict[str, Tensor]) -> None:
    metadata = {"labapp": kind, "format_version": str(FORMAT_VERSION), "header": header.model_dump_json()}
    path.write_bytes(_as_bytes(tensors, metadata))


def tensors_crc32(tensors: dict[str, Tensor]) -> int:
    return zlib.crc32(_as_bytes(tensors))


def _as_bytes(tensors: dict[str, Tensor], metadata: dict[str, str] | None = None) -> bytes:
    return save({name: tensor.cpu().contiguous() for name, tensor in tensors.items()}, metadata)


def kind_of(path: Path) -> str | None:
    """None for a file that is not labapp's, or is damaged."""
    with suppress(SafetensorError), safe_open(path, "pt") as file:
        return (file.metadata() or {}).get("labapp")
    return None


def format_version_of(path: Path) -> int:
    """Of a file that `read_tensor_file` accepts."""
    with safe_open(path, "pt") as file:
        return int(file.metadata()["format_version"])


def read_tensor_file[Header: BaseModel](
    path: Path, kind: str, header_type: type[Header]
) -> tuple[Header, dict[str, Tensor]]:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise LabError(f"{path} is larger than the {MAX_FILE_BYTES >> 20} MiB allowed for a {kind}.")
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            if metadata.get("labapp") != kind:
                raise LabError(f"{path} is not a labapp {kind}.")
            if (version := metadata["format_version"]) not in ("1", str(FORMAT_VERSION)):
                raise LabError(
                    f"{path} has {kind} format {version}; this labapp's is {FORMAT_VERSION}. Upgrade it."
                )
            header = header_type.model_validate_json(metadata["header"])
            # Copies, because Windows cannot replace a file that tensors still map.
            return header, {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, ValidationError, KeyError) as error:
        raise LabError(
            f"{path} is damaged or is not a labapp {kind}: {str(error).splitlines()[0]}"
        ) from error
