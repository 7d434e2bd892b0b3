"""The update rules. Arguments and defaults are those of `torch.optim`, and so are the results."""

from typing import Protocol

import numpy as np

from course_utils._internal.hyperparameters import validate_hyperparameters
from course_utils._internal.validation import Array


class Optimizer(Protocol):
    """The contract between an optimizer and `descend` or `sweep`.

    - `step(w, grad)` returns the new `w`, in the same shape. It may keep state on `self`.
    - With a schedule, `step` must read the learning rate from `self.lr`.
    - `sweep` makes one instance for each run, unless the class is declared `@elementwise`.
    """

    def step(self, w: Array, grad: Array) -> Array: ...


def elementwise[Class: type](cls: Class) -> Class:
    """Declare that `step` works entry by entry, so that `sweep` may pass all runs in one array.

    Each entry of the new `w` must depend only on the same entry of `w`, of `grad` and of the
    float hyperparameters: no norm, and no `if` on a value. A subclass needs its own declaration.
    """
    cls.is_elementwise = True  # type: ignore[attr-defined]
    return cls


@elementwise
@validate_hyperparameters
class SGD:
    """Step against the gradient (Cauchy, 1847)."""

    def __init__(self, lr: float) -> None:
        self.lr = lr

    def step(self, w: Array, grad: Array) -> Array:
        return w - self.lr * grad


@elementwise
@validate_hyperparameters
class Momentum:
    """Step against an exponentially weighted sum of gradients (Polyak, 1964; Nesterov, 1983)."""

    def __init__(self, lr: float, momentum: float = 0.9, nesterov: bool = False) -> None:
        self.lr = lr
        self.momentum = momentum
        self.nesterov = nesterov
        self.v: Array | float = 0.0

    def step(self, w: Array, grad: Array) -> Array:
        self.v = self.momentum * self.v + grad
        if self.nesterov:  # look ahead: apply the velocity rule once more
            return w - self.lr * (self.momentum * self.v + grad)
        return w - self.lr * self.v


@elementwise
@validate_hyperparameters
class AdaGrad:
    """Divide by the root of the sum of squared gradients (Duchi, Hazan and Singer, 2011)."""

    def __init__(self, lr: float, eps: float = 1e-10) -> None:
        self.lr = lr
        self.eps = eps
        self.h: Array | float = 0.0

    def step(self, w: Array, grad: Array) -> Array:
        self.h = self.h + grad**2
        return w - self.lr * grad / (np.sqrt(self.h) + self.eps)


@elementwise
@validate_hyperparameters
class RMSprop:
    """AdaGrad with an exponential moving average for the sum (Tieleman and Hinton, 2012)."""

    def __init__(self, lr: float, alpha: float = 0.99, eps: float = 1e-8) -> None:
        self.lr = lr
        self.alpha = alpha
        self.eps = eps
        self.h: Array | float = 0.0

    def step(self, w: Array, grad: Array) -> Array:
        self.h = self.alpha * self.h + (1 - self.alpha) * grad**2
        return w - self.lr * grad / (np.sqrt(self.h) + self.eps)


@elementwise
@validate_hyperparameters
class Adam:
    """Exponential moving averages of the gradient and its square (Kingma and Ba, 2015)."""

    def __init__(
        self, lr: float, betas: tuple[float, float] = (0.9, 0.999), eps: float = 1e-8
    ) -> None:
        self.lr = lr
        self.betas = betas
        self.eps = eps
        self.m: Array | float = 0.0
        self.v: Array | float = 0.0
        self.t = 0

    def step(self, w: Array, grad: Array) -> Array:
        beta1, beta2 = self.betas
        self.t += 1
        self.m = beta1 * self.m + (1 - beta1) * grad
        self.v = beta2 * self.v + (1 - beta2) * grad**2
        # Both averages start at 0, so early on they are too small by exactly these factors.
        m_hat = self.m / (1 - beta1**self.t)
        v_hat = self.v / (1 - beta2**self.t)
        return w - self.lr * m_hat / (np.sqrt(v_hat) + self.eps)


@elementwise
@validate_hyperparameters
class AdamW(Adam):
    """Decoupled weight decay, then Adam's step (Loshchilov and Hutter, 2019)."""

    def __init__(
        self,
        lr: float,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.01,
    ) -> None:
        super().__init__(lr, betas, eps)
        self.weight_decay = weight_decay

    def step(self, w: Array, grad: Array) -> Array:
        return super().step(w * (1 - self.lr * self.weight_decay), grad)
