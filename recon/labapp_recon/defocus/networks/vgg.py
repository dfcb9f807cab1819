"""The convolutional part of VGG16 or VGG19 with its ImageNet weights, cut at a named layer."""

from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from torch import nn

from labapp_recon.errors import LabError

_CONVOLUTIONS_PER_BLOCK = {"vgg16": (2, 2, 3, 3, 3), "vgg19": (2, 2, 4, 4, 4)}
_BLOCK_WIDTHS = (64, 128, 256, 512, 512)


def layer_positions(vgg: str) -> dict[str, int]:
    """Where each `reluI_J` and `poolI` stands among the `features.N` of the published weights."""
    if vgg not in _CONVOLUTIONS_PER_BLOCK:
        raise LabError(f"Unknown network {vgg!r}; choose vgg16 or vgg19.")
    names = []
    for block, count in enumerate(_CONVOLUTIONS_PER_BLOCK[vgg], start=1):
        for number in range(1, count + 1):
            names += [f"conv{block}_{number}", f"relu{block}_{number}"]
        names.append(f"pool{block}")
    return {name: position for position, name in enumerate(names) if not name.startswith("conv")}


def check_layer(vgg: str, layer: str) -> None:
    if layer not in (layers := layer_positions(vgg)):
        raise LabError(f"Unknown loss {layer!r}. Choose mse, npcc, or a layer of {vgg}: {', '.join(layers)}.")


def vgg_features(vgg: str, layer: str, weights: Path | None = None) -> nn.Sequential:
    """Maps grey images (batch, 1, rows, columns) in [-1, 1] to the layer's feature maps."""
    check_layer(vgg, layer)
    modules: list[nn.Module] = []
    channels = 1
    for count, width in zip(_CONVOLUTIONS_PER_BLOCK[vgg], _BLOCK_WIDTHS, strict=True):
        for _ in range(count):
            modules += [nn.Conv2d(channels, width, 3, padding=1, device="meta"), nn.ReLU(inplace=True)]
            channels = width
        modules.append(nn.MaxPool2d(2))
    features = nn.Sequential(*modules[: layer_positions(vgg)[layer] + 1])
    path = weights or _download(vgg)
    try:
        with safe_open(path, "pt") as file:
            state = {name: file.get_tensor(f"features.{name}").float() for name in features.state_dict()}
        state["0.weight"] = state["0.weight"].sum(1, keepdim=True)  # grey is red = green = blue
        features.load_state_dict(state, assign=True)
    except (SafetensorError, RuntimeError) as error:
        raise LabError(f"{path} does not hold {vgg}'s weights as safetensors ({error}).") from error
    return features.to(memory_format=torch.channels_last).requires_grad_(False).eval()


def _download(vgg: str) -> Path:
    from huggingface_hub import hf_hub_download

    repository = f"timm/{vgg}.tv_in1k"
    try:
        return Path(hf_hub_download(repository, "model.safetensors"))
    except OSError as error:
        raise LabError(
            f"Could not fetch model.safetensors of {repository} from huggingface.co. Get it on another "
            "computer and name it as the VGG weights, or train with the loss npcc, which needs no VGG."
        ) from error
