"""Runs a vision-language model's vision tower, and serializes and batches its outputs."""

import inspect
import io
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import torch
from torch import Tensor
from transformers.modeling_outputs import BaseModelOutputWithPooling

# The fields of `get_image_features` that the decoder uses. A value is a tensor whose first axis is the image
# or its tiles, a sequence with a tensor for each image, or a list of such sequences.
type ImageFeatures = dict[str, Any]

_UNUSED_FIELDS = ("last_hidden_state", "hidden_states", "attentions", "image_hidden_states")


def accepts_image_features(model: Any) -> bool:
    """Returns whether `model.generate` takes precomputed image features in place of pixels."""
    return model._supports_mm_encoder_outputs() and hasattr(model.base_model, "get_image_features")


def compute_image_features(model: Any, inputs: Mapping[str, Any]) -> ImageFeatures:
    """Runs the vision tower and the connector.

    Args:
        model: A model for which `accepts_image_features` is true.
        inputs: The processor's output for one photo.

    Returns:
        The photo's features.
    """
    encode = model.base_model.get_image_features
    arguments = {name: inputs[name] for name in inspect.signature(encode).parameters if name in inputs}
    output = encode(**arguments, return_dict=True)
    return {name: value for name, value in output.items() if name not in _UNUSED_FIELDS}


def serialize_image_features(features: ImageFeatures) -> bytes:
    """Returns `features` as a cache value."""
    torch.save(features, buffer := io.BytesIO())
    return buffer.getvalue()


def deserialize_image_features(value: bytes, device: torch.device) -> ImageFeatures:
    """Returns the features in a cache value, on `device`. Only tensors and containers are accepted."""
    return torch.load(io.BytesIO(value), map_location=device, weights_only=True)


def collate_image_features(batch: Sequence[ImageFeatures]) -> BaseModelOutputWithPooling:
    """Returns the features of several photos as one output of `get_image_features`."""
    output = BaseModelOutputWithPooling()
    for name in batch[0]:
        output[name] = _concatenate([features[name] for features in batch])
    return output


def _concatenate(values: Sequence[Any]) -> Any:
    if isinstance(values[0], Tensor):
        return torch.cat(list(values))
    if isinstance(values[0][0], Tensor):
        return list(chain(*values))
    return [_concatenate(layer) for layer in zip(*values, strict=True)]
