"""Where networks are trained and sampled, and in what precision."""

import os
import socket
from collections.abc import Sequence

import torch

from dabo.errors import DaboError


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def autocast(device: torch.device, cached: bool = True) -> torch.autocast:
    """bfloat16 where the hardware multiplies it natively. Elsewhere it is slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(device.type, torch.bfloat16, enabled=native, cache_enabled=cached)


def use_gpu(wanted: bool | None, visible: Sequence[str] = (), own: int = 0) -> None:
    """Make `best_device` keep to `--gpu` or `--no-gpu`. Call it before anything touches CUDA.

    With `visible`, the process sees those GPUs, and this thread computes on the `own` one of them.
    """
    if visible:
        os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(visible)
    if wanted is False:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""  # Ray hides none from an actor that asked for none
    elif wanted and not torch.cuda.is_available():
        built = f"built for CUDA {torch.version.cuda}" if torch.version.cuda else "without CUDA"
        raise DaboError(
            f"PyTorch {torch.__version__} ({built}) finds no GPU on {socket.gethostname()}: "
            "install a build that suits its NVIDIA driver, or pass --no-gpu"
        )
    if visible:
        torch.cuda.set_device(own)
