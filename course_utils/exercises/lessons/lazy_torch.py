"""`torch` and `nn`, imported at first use, so that every lesson's module loads with NumPy alone.

Use them inside function bodies only: a default argument or a base class is evaluated on import.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any


class _LazyModule:
    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        return getattr(import_module(self._name), attribute)


if TYPE_CHECKING:
    import torch
    from torch import Tensor, nn
else:
    torch, nn = _LazyModule("torch"), _LazyModule("torch.nn")
    Tensor = Any  # for annotations; `isinstance` needs `torch.Tensor`

__all__ = ["Tensor", "nn", "torch"]
