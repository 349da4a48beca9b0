"""Generated kernels, and the primitives and layers that own them, ranked by their cost."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from hashlib import blake2b

from msgspec.structs import replace

from hotlens.analysis.gpu.runs import summarise_run
from hotlens.analysis.selected import SelectedFacts
from hotlens.binary.disassembly import describe
from hotlens.model.code import Code
from hotlens.model.kernels import GpuKernel, Kernel, Kernels, Owner, Ranking
from hotlens.model.metrics import samples_column
from hotlens.model.primitives import PRIMITIVE_LABELS, PrimitiveLog


def kernels_of(selected: SelectedFacts, codes: Sequence[Code]) -> Kernels:
    """Describe a recording's generated code. ``codes`` are its own, with any text that is known."""
    if run := summarise_run(selected, codes):
        return Kernels([_measured(kernel, codes) for kernel in run.kernels], gpu=run)
    costs, found = selected.costs, Kernels([], log=selected.facts.log)
    samples: Counter[int] = Counter()
    by_offset: dict[int, Counter[int]] = defaultdict(Counter)
    if (column := samples_column(costs.metrics)) is not None:
        found.event, found.samples = costs.metrics[column].name, int(selected.wholes[column])
        for site, value in zip(
            selected.facts.sites, costs.at_leaves()[:, column].tolist(), strict=False
        ):
            samples[site.code] += value
            if value and site.code >= 0:
                by_offset[site.code][site.offset] += value
    kernels: dict[tuple[str, bytes], Kernel] = {}
    for index, code in selected.facts.selected_codes():
        if code.kind != "function":
            key = code.name, code.data
            kernel = kernels[key] = kernels.get(key) or _describe(codes[index])
            if found.samples is not None:
                kernel.samples = (kernel.samples or 0) + samples[index]
                mix = Counter(kernel.sampled_opcodes) + _mix(codes[index], by_offset[index])
                kernel.sampled_opcodes = dict(mix.most_common())
    found.kernels = list(kernels.values())
    return found


def rank(profile: Kernels, others: Sequence[Kernels], log: PrimitiveLog) -> Ranking:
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
            if kernel.labels.get("owner") == "guess":
                owner.is_guess = True
            elif kernel.samples is not None:
                owner.samples = (owner.samples or 0) + kernel.samples
    for logged in log.primitives:
        for owner in _owners(logged.labels, primitives, layers):
            if logged.executions is not None:
                owner.executions = (owner.executions or 0) + logged.executions
                owner.nanoseconds = (owner.nanoseconds or 0) + logged.nanoseconds
    return Ranking(
        kernels=ranked,
        primitives=_costliest_first(primitives.values()),
        layers=_costliest_first(layers.values()),
        refusals=log.refusals,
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
        resources=code.resources,
    )


def _mix(code: Code, samples: Counter[int]) -> Counter[str]:
    """Add up samples by offset as samples by mnemonic."""
    mix: Counter[str] = Counter()
    found = [(at, n) for o, n in samples.items() if (at := code.instruction_at(o)) is not None]
    for step, (_, count) in zip(
        describe(code, indexes=(at for at, _ in found)), found, strict=True
    ):
        mix[step.mnemonic] += count
    return mix


def _owners(
    labels: dict[str, str],
    primitives: dict[tuple[str, ...], Owner],
    layers: dict[tuple[str, ...], Owner],
) -> Sequence[Owner]:
    """Return the primitive and the layers that some labels name, adding those that are new."""
    found = []
    if "primitive" in labels:
        name = tuple(labels.get(label, "") for label in PRIMITIVE_LABELS)
        found.append(primitives.setdefault(name, Owner(name=name)))
    if "layer" in labels:
        name = (labels["layer"], *filter(None, labels.get("other_layers", "").split(", ")))
        found.append(layers.setdefault(name, Owner(name=name)))
    return found


def _costliest_first(owners: Iterable[Owner]) -> list[Owner]:
    return sorted(owners, key=lambda owner: (-(owner.samples or 0), -(owner.nanoseconds or 0)))
