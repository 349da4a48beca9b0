"""Generated kernels, and the primitives and layers that own them, ranked by their cost."""

from collections import Counter
from collections.abc import Iterable, Sequence
from hashlib import blake2b

from msgspec import Struct
from msgspec.structs import replace

from hotlens.analysis.costs import costs_of, is_kernel_named
from hotlens.analysis.gpu.runs import GpuKernel, GpuSummary, summarise_run
from hotlens.analysis.placed import Placed
from hotlens.binary.cuda.nvdisasm import with_sass
from hotlens.binary.disassembly import describe
from hotlens.formats.onednn.log import Log, Refusal
from hotlens.model.code import Code

_PRIMITIVE_LABELS = ("primitive", "implementation", "shape")


class Kernel(Struct, kw_only=True):
    """All the loads of one name with the same bytes."""

    name: str
    kind: str
    digest: str
    #: The path of a recording that holds it.
    recording: str = ""
    #: None where only a name is known (a perf map).
    instructions: int | None
    #: How many of them have a stack of source lines.
    traced: int
    size: int
    code_size: int
    #: Static counts by mnemonic, most frequent first.
    opcodes: dict[str, int]
    #: At its own addresses. None without a profile of its run.
    samples: int | None
    labels: dict[str, str]
    architecture: str = ""
    #: What it did in a GPU run.
    measured: GpuKernel | None = None


class Kernels(Struct):
    """The kernels of one recording."""

    kernels: list[Kernel]
    #: The event that samples count, and all samples of it, in kernels or not.
    event: str = ""
    samples: int | None = None
    gpu: GpuSummary | None = None
    #: Why opcodes are missing, if some are.
    note: str = ""


class Owner(Struct, kw_only=True):
    """A primitive (kind, implementation and shape), or the layers that share some kernels."""

    name: tuple[str, ...]
    kernels: list[str] = []
    samples: int | None = None
    #: From the log's ``exec`` lines; None if it has none.
    executions: int | None = None
    nanoseconds: int | None = None
    #: Some of its kernels are its own only by the order of the log's lines.
    is_guess: bool = False


class Ranking(Struct, kw_only=True):
    """Each list is costliest first."""

    kernels: list[Kernel]
    primitives: list[Owner]
    layers: list[Owner]
    refusals: list[tuple[Refusal, int]]
    event: str
    samples: int | None
    gpu: GpuSummary | None
    notes: list[str]

    def sort_by_time(self) -> None:
        """Logged times cover all the work of a primitive; samples only that in its kernels."""
        for owners in (self.primitives, self.layers):
            owners.sort(key=lambda owner: -(owner.nanoseconds or 0))


def kernels_of(placed: Placed, nvdisasm: Sequence[str]) -> Kernels:
    """Describe a recording's generated code, under its filter."""
    codes, note = with_sass(placed.facts.codes, nvdisasm)
    if run := summarise_run(placed, codes):
        return Kernels([_measured(kernel, codes) for kernel in run.kernels], gpu=run, note=note)
    costs = costs_of(placed)
    column = next((i for i, metric in enumerate(costs.metrics) if metric.unit == "samples"), None)
    samples: Counter[int] = Counter()
    if column is not None:
        for site, value in zip(costs.sites, costs.at_leaves()[:, column].tolist(), strict=True):
            samples[site.code] += value
    kernels: dict[tuple[str, bytes], Kernel] = {}
    for index, code in enumerate(codes):
        if code.kind != "function" and is_kernel_named(code, placed.filter.kernel or "*"):
            key = code.name, code.data
            kernel = kernels[key] = kernels.get(key) or _describe(code)
            if column is not None:
                kernel.samples = (kernel.samples or 0) + samples[index]
    if column is None:
        return Kernels(list(kernels.values()), note=note)
    return Kernels(list(kernels.values()), costs.metrics[column].name, int(costs.wholes()[column]))


def rank(profile: Kernels, others: Sequence[Kernels], log: Log, pattern: str | None) -> Ranking:
    """Join a profile's kernels with those that were dumped, and with the log of the dumps."""
    kernels = {(kernel.name, kernel.digest): kernel for kernel in profile.kernels}
    sampled = set(kernels)
    for other in (other for other in others if not other.gpu):
        is_profiled = any((kernel.name, kernel.digest) in sampled for kernel in other.kernels)
        for kernel in other.kernels:
            unsampled = replace(kernel, samples=0) if is_profiled else kernel
            kernels.setdefault((kernel.name, kernel.digest), unsampled)
    ranked = sorted(kernels.values(), key=lambda k: (-(k.samples or 0), -(k.instructions or 0)))
    ranked = _with_gpu_run([k for other in others if other.gpu for k in other.kernels], ranked)
    primitives: dict[tuple[str, ...], Owner] = {}
    layers: dict[tuple[str, ...], Owner] = {}
    for kernel in ranked:
        for owner in _owners(kernel.labels, primitives, layers):
            owner.kernels.append(kernel.name)
            owner.is_guess |= kernel.labels.get("owner") == "guess"
            if kernel.samples is not None:
                owner.samples = (owner.samples or 0) + kernel.samples
    for primitive in dict.fromkeys([*log.built, *log.executions]):
        labels = dict(zip(_PRIMITIVE_LABELS, primitive, strict=False))
        if users := list(log.layers.get(primitive, ())):
            labels |= {"layer": users[0], "other_layers": ", ".join(users[1:])}
        is_wanted = is_kernel_named(Code(name="", kind="jit", labels=labels), pattern or "*")
        for owner in _owners(labels, primitives, layers) if is_wanted else ():
            if log.executions:
                owner.executions = (owner.executions or 0) + log.executions[primitive]
                owner.nanoseconds = (owner.nanoseconds or 0) + log.nanoseconds[primitive]
    return Ranking(
        kernels=ranked,
        primitives=_costliest_first(primitives.values()),
        layers=_costliest_first(layers.values()),
        refusals=log.refusals.most_common(),
        event=profile.event,
        samples=profile.samples,
        gpu=next((other.gpu for other in others if other.gpu), None),
        notes=list(dict.fromkeys(other.note for other in others if other.note)),
    )


def _measured(kernel: GpuKernel, codes: Sequence[Code]) -> Kernel:
    code = codes[kernel.code] if kernel.code >= 0 else Code(name=kernel.name, kind="gpu")
    return replace(_describe(code), measured=kernel)


def _with_gpu_run(measured: list[Kernel], compiled: list[Kernel]) -> list[Kernel]:
    """Put a run's kernels first, each joined with its code where the run has only a name."""
    by_name: dict[str, list[Kernel]] = {}
    for kernel in compiled:
        by_name.setdefault(kernel.name, []).append(kernel)
    joined = [
        replace(namesakes[0], measured=kernel.measured, recording=kernel.recording)
        if kernel.instructions is None and len(namesakes := by_name.get(kernel.name, [])) == 1
        else kernel
        for kernel in measured
    ]
    taken = {(kernel.name, kernel.digest) for kernel in joined}
    return joined + [kernel for kernel in compiled if (kernel.name, kernel.digest) not in taken]


def _describe(code: Code) -> Kernel:
    mnemonics = Counter(step.mnemonic for step in describe(code) if step.mnemonic)
    unlined = {i for i, stack in enumerate(code.stacks) if code.kind == "gpu" and not stack[0].file}
    return Kernel(
        name=code.name,
        kind=code.kind,
        digest=blake2b(code.data, digest_size=12).hexdigest(),
        instructions=len(code.offsets) if code.data or code.offsets else None,
        traced=len(code.origins) - sum(o < 0 or o in unlined for o in code.origins),
        size=len(code.data),
        code_size=sum(code.lengths),
        opcodes=dict(mnemonics.most_common()),
        samples=None,
        labels=code.labels,
        architecture=code.architecture,
    )


def _owners(
    labels: dict[str, str],
    primitives: dict[tuple[str, ...], Owner],
    layers: dict[tuple[str, ...], Owner],
) -> Sequence[Owner]:
    """Return the primitive and the layers that some labels name, adding those that are new."""
    found = []
    if "primitive" in labels:
        name = tuple(labels.get(label, "") for label in _PRIMITIVE_LABELS)
        found.append(primitives.setdefault(name, Owner(name=name)))
    if "layer" in labels:
        name = (labels["layer"], *filter(None, labels.get("other_layers", "").split(", ")))
        found.append(layers.setdefault(name, Owner(name=name)))
    return found


def _costliest_first(owners: Iterable[Owner]) -> list[Owner]:
    return sorted(owners, key=lambda owner: (-(owner.samples or 0), -(owner.nanoseconds or 0)))
