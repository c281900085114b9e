"""Device selection and hardware capabilities."""

from typing import TYPE_CHECKING

from grace.core.errors import ConfigError

if TYPE_CHECKING:
    import torch


def choose_device(name: str) -> "torch.device":
    """Resolve the `device` setting.

    Args:
        name: `cpu`, `cuda`, `cuda:N`, or `auto` for CUDA if it is available and the CPU otherwise.

    Returns:
        The PyTorch device.

    Raises:
        ConfigError: The named GPU does not exist.
    """
    import torch

    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise ConfigError(f"device is {name}, but PyTorch finds no such GPU. Use --set device=cpu.")
    return device


def has_bfloat16(device: "torch.device") -> bool:
    """Return whether `device` has native bfloat16 matrix products. Emulation is slower than float32."""
    import torch

    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def has_int8(device: "torch.device") -> bool:
    """Return whether `device` is a CPU on which PyTorch has hardware int8 matrix products (VNNI)."""
    import torch

    return device.type == "cpu" and torch.backends.mkldnn.is_available() and torch.cpu._is_vnni_supported()
