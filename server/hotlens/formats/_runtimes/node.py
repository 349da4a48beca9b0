"""Node writes a jitdump with the lines of its optimised code."""

from hotlens.formats._runtimes.contract import Named, Setting
from hotlens.formats.jitdump import v8


def switches(setting: Setting) -> dict[str, str]:
    return setting.before_own("NODE_OPTIONS", "--perf-prof")


def named(name: str) -> Named | None:
    function, is_runtime = v8.function(name), v8.is_runtime(name)
    if not function:
        return Named(name, is_runtime=True) if is_runtime else None
    found = Named(name, function.at(function.line), function.at(0), is_runtime)
    if function.is_optimised:
        return found
    return found._replace(
        missing="V8 gives no lines for code that is not optimised",
        remedy="`node --cpu-prof` has the lines of every tier",
    )
