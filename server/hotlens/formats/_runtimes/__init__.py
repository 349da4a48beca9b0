"""One module per JIT runtime: the switches that it needs, its names for code, and its remedies."""

from hotlens.formats._runtimes import cpython, julia, jvm, node, numba, onednn
from hotlens.formats._runtimes.contract import Named, Setting, SourceText

__all__ = ["Named", "Setting", "recognise", "switches"]


def switches(setting: Setting) -> dict[str, str]:
    """Return every runtime's variables, since any program may start or embed any of them."""
    runtimes = (onednn, node, jvm, cpython, numba, julia)
    return {name: value for each in runtimes for name, value in each.switches(setting).items()}


def recognise(name: str, source_text: SourceText) -> Named:
    """Return what the name of some generated code tells of it."""
    found = cpython.named(name, source_text) or node.named(name) or julia.named(name)
    return found or jvm.named(name) or Named(name)
