"""The names of oneDNN's files and kernels."""

import re

_PACKED = r"(?:\.(?:gz|zst|xz|bz2))?"
#: Old releases omit ``cpu_``.
DUMP = r"(?i)(?:dnnl|mkldnn)_dump_(?:cpu_)?(.+\.\d{1,9})\.bin" + _PACKED
TRACES = r"(?i)(?:dnnl|mkldnn)_traces_(?:cpu_)?(.+\.\d{1,9})\.txt" + _PACKED


def kernel_name(file_name: str, pattern: str) -> str:
    """Return the ``<kernel>.<n>`` of a ``DUMP`` or ``TRACES`` file; empty for any other."""
    match = re.fullmatch(pattern, file_name)
    return match[1] if match else ""


def split_name(name: str) -> tuple[str, int | None]:
    """Split ``<kernel>.<n>``. oneDNN 2 leaves the number out of perf maps and jitdumps."""
    kernel, dot, number = name.rpartition(".")
    return (
        (kernel, int(number)) if dot and number.isdecimal() and len(number) < 10 else (name, None)
    )


#: Starts a log line with a layer's name, its runs and their nanoseconds, as a JSON array.
LAYER_TIME = "openvino_layer_time,"
