"""The parameter `device`, and the checks of whether a fit can run on one.

PyTorch is optional, so it is imported only after a user has asked for a device that needs it.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from tasks.errors import InputError
from tasks.factorization.targets import Matrix
from tasks.methods.parameters import Choice, Value

ALGORITHMS = ("nmf", "nmfsc", "modnmf")
"""The algorithms that take a `device`."""

# Beside V, a fit holds about this many arrays as large as W and H together: the factors, their
# extrapolated copies, their products with V, and the low-rank approximation of V.
_FACTOR_COPIES = 16
_RESERVE = 2**30  # Bytes for CUDA's own context, and for the workspace of its libraries.


class _Device(Choice):
    """A choice that may stay unset, so that a study which names no device has no column for it."""

    def check(self, name: str, value: object) -> Value:
        return None if value is None else super().check(name, value)


DEVICE = _Device(("cpu", "cuda", "torch"))


def uses_torch(device: object) -> bool:
    """Return whether a fit on this device runs in PyTorch."""
    return device in ("cuda", "torch")


def check(
    device: object,
    algorithm: str = "nmf",
    loss: object = None,
    solver: object = None,
    *,
    masked: bool = False,
) -> None:
    """Raise an `InputError` if this method cannot run on the device, on any machine.

    Parameters
    ----------
    device, algorithm, loss, solver : str or None
        The names that a config gives. None stands for the default.
    masked : bool
        Whether some entries of V are unknown.
    """
    if not uses_torch(device):
        return
    if algorithm not in ALGORITHMS:
        raise InputError(
            f"{algorithm} cannot run on device {device}, which is for nmf, nmfsc and modnmf; "
            "in a config, set device in a grid block that has only those"
        )
    if loss not in (None, "squared"):
        raise InputError(f"device {device} supports only loss squared; use device cpu for {loss}")
    if solver not in (None, "coordinate"):
        raise InputError(
            f"device {device} supports only solver coordinate; use device cpu for {solver}"
        )
    if masked:
        raise InputError(f"device {device} cannot leave unknown entries out; use device cpu")


def check_machine(device: object, shape: tuple[int, int], r: int, share: float = 1) -> None:
    """Raise an `InputError` if this machine lacks PyTorch, a GPU or the memory for a fit.

    Parameters
    ----------
    device : str or None
        The device's name.
    shape : tuple of int
        The numbers of pixels and of images.
    r : int
        The number of components.
    share : float
        The part of one GPU that the fit may use.
    """
    if not uses_torch(device):
        return
    if find_spec("torch") is None:
        raise InputError(f"device {device} needs PyTorch; install it with pip install torch")
    import torch  # This takes seconds. A study checks first, so they are not part of a fit's time.

    if device != "cuda":
        return
    if not torch.cuda.is_available():
        if torch.version.cuda is None:
            raise InputError(
                "device cuda needs a GPU, but this PyTorch was built for the CPU only; "
                "install a build with CUDA, or use device cpu"
            )
        raise InputError("device cuda needs a GPU, but PyTorch finds none; use device cpu")
    gpu = torch.cuda.get_device_properties(torch.cuda.current_device())
    memory = min(share, 1) * gpu.total_memory
    if memory_needed(shape, r) > memory:
        raise _too_large(shape, r, f"it may use only {memory / 2**30:.1f} GiB")


@contextmanager
def placed(V: Matrix, device: object, r: int) -> Iterator[Matrix]:
    """Yield V on the device, for a fit of r components.

    Other programs may fill the GPU at any time. That ends the fit with an `InputError`.
    """
    if not uses_torch(device):
        yield V
        return
    check_machine(device, V.shape, r)
    import torch

    from tasks.factorization.torch_backend import TorchMatrix

    try:
        yield TorchMatrix(V, "cuda" if device == "cuda" else "cpu")
    except torch.cuda.OutOfMemoryError:
        raise _too_large(V.shape, r, "the GPU has less than that free") from None


def memory_needed(shape: tuple[int, int], r: int) -> int:
    """Return about how many bytes of a GPU's memory a fit takes."""
    n, m = shape
    return 4 * (n * m + _FACTOR_COPIES * r * (n + m)) + _RESERVE


def _too_large(shape: tuple[int, int], r: int, shortage: str) -> InputError:
    n, m = shape
    return InputError(
        f"a fit of {m:,} images of {n:,} pixels at r = {r} needs about "
        f"{memory_needed(shape, r) / 2**30:.1f} GiB of GPU memory, but {shortage}; "
        "use smaller images, or device cpu"
    )
