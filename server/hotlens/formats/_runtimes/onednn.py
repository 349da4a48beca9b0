"""oneDNN, alone or in OpenVINO or PyTorch, writes dumps, a jitdump and a log."""

from hotlens.formats._runtimes.contract import Setting

REMEDY = (
    "lines need a build of the library with -g, whose emitters Hotlens traces as it records, "
    "or the traces of a Debug build of OpenVINO"
)


def switches(setting: Setting) -> dict[str, str]:
    executions = ",profile_exec" if setting.log_executions else ""
    return {
        "ONEDNN_JIT_DUMP": "1",
        # A jitdump alone: its perf map (2) would replace the one that Python or the JVM writes.
        "ONEDNN_JIT_PROFILE": "4",
        "ONEDNN_VERBOSE": f"profile_create,dispatch{executions}",
        "ONEDNN_VERBOSE_TIMESTAMP": "1",
        # Debug builds name each layer from these functions; "-" would log every inference too.
        "OV_CPU_DEBUG_LOG": setting.environment.get(
            "OV_CPU_DEBUG_LOG", "CreatePrimitives;CreatePrimitivesAndExecConstants"
        ),
        "JITDUMPDIR": str(setting.folder),
    }
