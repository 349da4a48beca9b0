"""One file of every format, and reading a damaged copy of it as the CLI and the server would."""

import shutil
from pathlib import Path

from hotlens.model.answers import Filter
from hotlens.model.questions import Details
from hotlens.render.lines.documents import lines_document
from hotlens.render.lines.status import status_document
from tests.support import REPOSITORY, overview, run

TRITON = "triton-cache/DLLWZFM7JSNJDENQQZZGS4GWZJ7R7SLV5CR5R4O6FZS4YR7CDVVQ"

#: (workspace in tests/data, recording, glob of the file to damage)
SAMPLES = [
    ("perf-cpp", "variants/text.data", "variants/text.data"),
    ("perf-cpp", "variants/pipe.data", "variants/pipe.data"),
    ("perf-cpp", "variants/zstd.data", "variants/zstd.data"),
    ("perf-cpp", "variants/dwarf.data", "variants/dwarf.data"),
    ("perf-cpp", "variants/threads.data", "variants/threads.data/data.0"),
    ("perf-cpp", "variants/perf-script-mmap.txt", "variants/perf-script-mmap.txt"),
    ("perf-cpp", "variants/flat.data", "build/libdistance.so"),
    ("xbyak-kernels-o2", "dumps", "dumps/dnnl_dump_*.1.bin"),
    ("xbyak-kernels-o2", "dumps", "dumps/dnnl_traces_*.1.txt"),
    ("xbyak-kernels-o2", "dumps", "dumps/run.log"),
    ("xbyak-kernels", "perf.data", "perf-*.map"),
    ("jitdump-moves", "jit-30510.dump", "jit-30510.dump"),
    ("node-jit", "perf.data", "jit-*.dump"),
    ("pprof-go", "profiles/cpu.pprof", "profiles/cpu.pprof"),
    ("callgrind-c", "profiles/callgrind.out.lines", "profiles/callgrind.out.lines"),
    ("cpuprofile-node", "profiles/life.cpuprofile", "profiles/life.cpuprofile"),
    *(("reports", n, n) for n in ("go/raw.txt", "go/top.txt", "go/traces.txt", "ruby/summary.txt")),
    ("pyspy", "profiles/ledger.folded", "profiles/ledger.folded"),
    ("pyspy", "profiles/ledger.speedscope.json", "profiles/ledger.speedscope.json"),
    ("omp-cholesky", "csv/tasks.csv", "csv/tasks.csv"),
    ("omp-cholesky", "events", "events/*.0.evt"),
    ("omp-tasks", "run.omptrace", "run.omptrace"),
    ("omp-losses", "mixed.omptrace", "mixed.omptrace"),
    ("py-wordindex", "result.json", "result.json"),
    ("torch-mlp", "train.pt.trace.json", "train.pt.trace.json"),
    *(
        ("afdo-cpp", f"profiles/{name}", f"profiles/{name}")
        for name in ("branches.txt", "contexts.afdo", "branches-md5.afdo", "perf-gcc.afdo")
    ),
    *(
        ("chopstix-ledger", name, name)
        for name in ("ledger-pie.db", "settle.csv", "settle-clusters.json")
    ),
    *(
        ("cuda-kernels", f"{folder}/{name}", f"{folder}/{name}")
        for folder, names in {
            "profiles": ("kernels.ncu-rep", "kernels.sass.csv", "kernels.source.csv"),
            "build": ("kernels", "kernels.sass"),
            "nvbit": ("opcode_hist.txt", "mem_trace.txt"),
        }.items()
        for name in names
    ),
    ("cuda-kernels", "traces/kernelslist", "traces/kernel-1.trace"),
    ("triton-kernel", TRITON, f"{TRITON}/*.cubin"),
    ("triton-kernel", TRITON, f"{TRITON}/*.ptx"),
    ("omp-tasks", "run.paje", "run.paje"),
    ("afdo-bisect", "result.json", "result.json"),
    ("chopstix-ledger", "timed.csv", "timed.csv.json"),
    ("omp-cholesky", "tasks.hotlens", "tasks.hotlens"),
    ("xbyak-kernels-o2", "jit.hotlens", "jit.hotlens"),
    ("triton-kernel", "gpu.hotlens", "gpu.hotlens"),
]
#: The samples of Hotlens's own formats, and where in tests/ they are copied from.
_STORED = {
    ("afdo-bisect", "result.json"): "afdo/samples/result-1.json",
    ("chopstix-ledger", "timed.csv"): "calls/samples/version-1.csv",
    ("omp-cholesky", "tasks.hotlens"): "core/samples/omp-cholesky-events-1.hotlens",
    ("xbyak-kernels-o2", "jit.hotlens"): "core/samples/xbyak-kernels-o2-perf.data-1.hotlens",
    ("triton-kernel", "gpu.hotlens"): "core/samples/triton-kernel-softmax.ncu-rep-1.hotlens",
}


def supply(root, recording):
    """Add a sample that tests/data lacks to a copy of its workspace."""
    if stored := _STORED.get((root.name, recording)):
        for file in (REPOSITORY / "tests").glob(f"{stored}*"):
            shutil.copy(file, root / (recording + file.name.removeprefix(Path(stored).name)))
    elif recording == "run.paje":
        run(root, "export", "run.omptrace", "-o", recording)


def read(root, recording):
    """Return the state, the message and {(metric, unit, file, line, column): value}."""
    workspace, snapshot = overview(root, recording)
    for shown in snapshot.shown:
        for file, costs in shown.summary.files.items():
            workspace.answer(Details(shown.recording, Filter(), file, tuple(costs.lines)))
    statuses = [r for r in status_document(snapshot)["recordings"] if r["state"] != "unread"]
    values = {
        (row["metric"], row["unit"], row["file"], row["line"], column): row[column]
        for row in lines_document(snapshot)["lines"]
        for column in ("self", "total")
        if row[column]
    }
    status = statuses[0] if statuses else {"state": "absent", "message": ""}
    return status["state"], status["message"], values


def corrupted(data, generator):
    damaged = bytearray(data)
    for _ in range(generator.choice([1, 3, 20])):
        # Headers are small and matter most, so positions lean towards the start.
        at = int(len(data) * generator.random() ** generator.choice([1, 4]))
        size = generator.choice([1, 1, 4, 8])
        damaged[at : at + size] = generator.choice(
            [generator.randbytes(size), b"\xff" * size, bytes(size), b"9" * 3 * size, b""]
        )
    return bytes(damaged)
