"""Faster inference for linear layers on x86 CPUs.

PyTorch sends float32 matrix products to MKL, which leaves AVX-512 unused on AMD processors. oneDNN, also
inside PyTorch, uses it everywhere, and computes the same sums up to rounding.
"""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn

from grace.compute.device import has_bfloat16

type LinearFunction = Callable[[Tensor], Tensor]

# Hints for the layout of packed weights. Any row count works.
_DECODER_ROW_COUNT = 256
_ENCODER_ROW_COUNT = 1024


def _is_onednn_faster(weight: Tensor, *, packed: bool = False) -> bool:
    """With AVX2 or in bfloat16, oneDNN is faster only if `weight` is `packed` in advance."""
    if not (weight.is_cpu and torch.backends.mkldnn.is_available()):
        return False
    if weight.dtype == torch.bfloat16:
        return packed and has_bfloat16(weight.device)
    capabilities = ("AVX2", "AVX512") if packed else ("AVX512",)
    return weight.dtype == torch.float32 and torch.backends.cpu.get_cpu_capability() in capabilities


def _apply_onednn(input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(input, weight, bias, "none", [], "")


def _pack_linear(weight: Tensor, bias: Tensor | None, row_count: int) -> LinearFunction:
    packed = torch.ops.mkldnn._reorder_linear_weight(weight, row_count)
    return partial(_apply_onednn, weight=packed, bias=bias)


def apply_linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Computes `torch.nn.functional.linear` where no gradient is needed."""
    if not input.numel() or not _is_onednn_faster(weight):
        return nn.functional.linear(input, weight, bias)
    return _apply_onednn(input, weight, bias)


def fuse_linears(*layers: nn.Linear) -> LinearFunction:
    """Merges linear layers into one product, for inference only.

    Args:
        *layers: Layers with the same input. Either all or none have a bias.

    Returns:
        A function that returns their outputs, concatenated on the last axis.
    """
    weight = torch.cat([layer.weight for layer in layers]) if len(layers) > 1 else layers[0].weight.detach()
    bias = None if layers[0].bias is None else torch.cat([layer.bias for layer in layers])
    if _is_onednn_faster(weight, packed=True):
        return _pack_linear(weight, bias, _DECODER_ROW_COUNT)
    return partial(nn.functional.linear, weight=weight, bias=bias)


class _OneDnnLinear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        if torch.is_grad_enabled():
            return super().forward(input)
        return apply_linear(input, self.weight, self.bias)


def accelerate_linears(model: nn.Module) -> None:
    """Routes the float32 CPU linear layers of `model` through oneDNN. Call it after `model.to(device)`."""
    for layer in model.modules():
        if type(layer) is nn.Linear and _is_onednn_faster(layer.weight):
            layer.__class__ = _OneDnnLinear


class _Bfloat16Linear(nn.Linear):
    packed: LinearFunction
    feeds_activation: bool

    def forward(self, input: Tensor) -> Tensor:
        output = self.packed(input.bfloat16())
        return output if self.feeds_activation else output.float()


def round_linears(model: nn.Module) -> None:
    """Like `accelerate_linears`, for inference only, with bfloat16 products where the CPU supports them.

    Attention, norms and residuals stay in float32, which halves the error of a model in bfloat16.

    Args:
        model: The model to change in place.
    """
    accelerate_linears(model)
    for name, layer in model.named_modules():
        if type(layer) is _OneDnnLinear and has_bfloat16(layer.weight.device):
            bias = None if layer.bias is None else layer.bias.detach().bfloat16()
            packed = _pack_linear(layer.weight.detach().bfloat16(), bias, _ENCODER_ROW_COUNT)
            # In a BERT only the activation lies between this layer and the next, so no upcast is needed.
            vars(layer).update(packed=packed, feeds_activation=name.endswith("intermediate.dense"))
            layer.__class__ = _Bfloat16Linear  # type: ignore[assignment]
