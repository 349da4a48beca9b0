"""Runs as ``sitecustomize`` in each recorded Python, of any version 3, and imports nothing early.

It hooks Numba and OpenVINO if the program loads them, and writes to ``HOTLENS_SCRATCH``.
"""

import os
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_SCRATCH = os.environ.get("HOTLENS_SCRATCH", "")


def _path(kind: str, pid: int) -> str:
    return os.path.join(_SCRATCH, kind + "-" + str(pid) + ".jsonl")


def _append(kind: str, row: object) -> None:
    import json

    with open(_path(kind, os.getpid()), "a") as file:
        file.write(json.dumps(row) + "\n")


def _quietly(action: "Any", *arguments: "Any") -> None:
    """A library that has changed inside must cost the recording its detail, and not the run."""
    try:
        action(*arguments)
    except Exception as error:
        if os.path.isdir(_SCRATCH):
            _append("failure", action.__name__.strip("_") + ": " + repr(error))


def _numba_lines(module: "Any") -> None:
    # NUMBA_DEBUGINFO would also check bounds and forbid inlining. This leaves the code as it is.
    import warnings

    module.BaseContext.enable_debuginfo = True
    warnings.filterwarnings("ignore", "(?s).*Could not find source for function")


def _numba_objects(module: "Any") -> None:
    library = module.JITCodeLibrary
    compiled, finalize = library._object_compiled_hook, library._finalize_final_module

    def on_compiled(cls: "Any", llvm_module: "Any", image: bytes) -> None:
        llvm_module.hotlens_image = image
        compiled(llvm_module, image)

    def on_finalize(self: "Any") -> None:
        start, cached = time.monotonic(), getattr(self, "_compiled_object", None)
        finalize(self)
        image = vars(self._final_module).pop("hotlens_image", cached)
        if image:
            _quietly(_save_numba_object, self, image, start)

    library._object_compiled_hook = classmethod(on_compiled)
    library._finalize_final_module = on_finalize
    parent = [0]
    os.register_at_fork(
        before=lambda: parent.__setitem__(0, os.getpid()),
        after_in_child=lambda: _quietly(_inherit_numba_objects, parent[0]),
    )


def _inherit_numba_objects(parent: int) -> None:
    import shutil

    if os.path.exists(_path("numba", parent)):
        shutil.copyfile(_path("numba", parent), _path("numba", os.getpid()))


def _save_numba_object(library: "Any", image: bytes, start: float) -> None:
    """Save an object with the address and the relocated bytes of each of its functions."""
    import ctypes
    import struct

    table, count = struct.unpack_from("=Q", image, 40)[0], struct.unpack_from("=H", image, 60)[0]
    sections = [struct.unpack_from("=4xI16xQQI", image, table + 64 * i) for i in range(count)]
    _, offset, length, link = next(section for section in sections if section[0] == 2)
    functions, bases = [], {}
    for at, info, section, value, size in struct.iter_unpack(
        "=IBxHQQ", image[offset : offset + length]
    ):
        if info & 15 == 2 and size:
            at += sections[link][1]
            name = image[at : image.index(0, at)].decode()
            functions.append((name, section, value, size))
            # A weak name may lead to another object's copy.
            address = info >> 4 == 1 and library._codegen._engine.get_function_address(name)
            if address:
                bases[section] = address - value
    placed = [(name, bases[at] + value, size) for name, at, value, size in functions if at in bases]
    codes = [(name, at, ctypes.string_at(at, size).hex()) for name, at, size in placed]
    _append("numba", (int(start * 1e9), image.hex(), codes))


def _openvino_layers(module: "Any") -> None:
    """Have OpenVINO time its layers, and multiply its means by the number of inferences."""
    import atexit
    import weakref

    compile_model, running = module.Core.compile_model, weakref.WeakSet()  # type: Any, Any

    def with_counters(
        core: "Any", model: "Any", device_name: "Any" = None, config: "Any" = None, **more: "Any"
    ) -> "Any":
        if device_name in (None, "CPU", "AUTO") and "PERF_COUNT" not in (config or ()):
            config = dict(config or (), PERF_COUNT=True)
        return compile_model(core, model, device_name, config, **more)

    def counting(method: "Any") -> "Any":
        def counted(self: "Any", *arguments: "Any", **options: "Any") -> "Any":
            self.hotlens_count = getattr(self, "hotlens_count", 0) + 1
            running.add(self)
            return method(self, *arguments, **options)

        return counted

    def save_openvino_layers(runner: "Any") -> None:
        count = vars(runner).pop("hotlens_count", 0)
        if count:
            request = runner[0] if isinstance(runner, module.AsyncInferQueue) else runner
            for layer in request.profiling_info:
                if layer.real_time:
                    mean = layer.real_time.total_seconds()
                    _append("openvino", (layer.node_name, count, round(mean * count * 1e9)))

    def save(runner: "Any") -> None:
        if "hotlens_count" in vars(runner):
            _quietly(save_openvino_layers, runner)

    module.Core.compile_model = with_counters
    module.InferRequest.infer = counting(module.InferRequest.infer)
    for kind in (module.InferRequest, module.AsyncInferQueue):
        kind.start_async, kind.__del__ = counting(kind.start_async), save
    atexit.register(lambda: list(map(save, list(running))))


_HOOKS = {
    "numba.core.base": _numba_lines,
    "numba.core.codegen": _numba_objects,
    "openvino._ov_api": _openvino_layers,
    "openvino.runtime.ie_api": _openvino_layers,
}


class _Finder:
    """Finds a hooked module as usual, and runs its hook once it has been executed."""

    def find_spec(self, name: str, path: "Any", target: "Any" = None) -> "Any":
        if name not in _HOOKS:
            return None
        from importlib.machinery import PathFinder

        spec = PathFinder.find_spec(name, path)  # type: Any
        if spec:
            execute = spec.loader.exec_module

            def execute_and_hook(module: "Any") -> None:
                execute(module)
                _quietly(_HOOKS[name], module)

            spec.loader.exec_module = execute_and_hook
        return spec


def _give_way() -> None:
    """Leave the path as it would have been, and run the ``sitecustomize`` that this one hides."""
    here = os.path.dirname(__file__)
    sys.path[:] = [folder for folder in sys.path if folder != here]
    own = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, own)


if __name__ == "sitecustomize":
    sys.meta_path.insert(0, _Finder())
    _give_way()
