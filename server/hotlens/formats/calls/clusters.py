"""The JSON of ChopStiX's ``cti_cluster``."""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct

from hotlens.formats._json import read_json
from hotlens.model.calls import Calls, Cluster
from hotlens.model.problems import HotlensError, Problem


class _Extra(Struct):
    coverage: dict[str, float] = {}
    centroids: dict[str, int | None] = {}


class _Document(Struct):
    invocation_sets: list[list[int]]
    #: Indexes into ``invocation_sets``.
    clusters: list[list[int]]
    noise_invocations: list[int]
    extra: _Extra | None = None


def read_clusters(path: str, problems: list[Problem]) -> tuple[list[Cluster], np.ndarray]:
    """Return the clusters, heaviest first, and the calls that are in none."""
    document = read_json(path, _Document, problems)
    sets, extra = document.invocation_sets, document.extra or _Extra()
    used = [index for cluster in document.clusters for index in cluster]
    # Some methods list noise by set, and then some sets are in no cluster.
    noise_sets = document.noise_invocations if len(used) < len(sets) else []
    named = [*used, *noise_sets]
    if len(set(named)) < len(named) or not all(0 <= index < len(sets) for index in named):
        raise HotlensError("its clusters do not fit its sets of calls; cluster the calls again")
    noise = [call for i in noise_sets for call in sets[i]] or document.noise_invocations
    members = [[call for i in cluster for call in sets[i]] for cluster in document.clusters]
    if not all(0 <= call < 1 << 40 for calls in (noise, *members) for call in calls):
        raise HotlensError("it names calls that cannot be; cluster the calls again")
    count = len(noise) + sum(map(len, members))
    clusters = [
        Cluster(
            calls=np.sort(calls),
            weight=extra.coverage.get(str(number), len(calls) / count),
            representative=centroid if centroid is not None and centroid in calls else calls[0],
        )
        for number, calls in enumerate(members)
        if calls
        for centroid in [extra.centroids.get(str(number))]
    ]
    return sorted(clusters, key=lambda c: -c.weight), np.sort(np.array(noise, np.int64))


def clusters_json(
    clusters: Sequence[Cluster], noise: np.ndarray, calls: Calls, cost: np.ndarray
) -> bytes:
    groups = {"-1": noise} | {str(n): cluster.calls for n, cluster in enumerate(clusters)}
    covered = sum(cluster.weight for cluster in clusters)

    def means(column: np.ndarray) -> dict[str, float]:
        return {n: float(column[rows].mean()) if len(rows) else -1 for n, rows in groups.items()}

    def nearest_first(cluster: Cluster) -> Any:
        distance = np.abs(cost[cluster.calls] - cost[cluster.representative])
        distance[cluster.calls == cluster.representative] = -1
        return cluster.calls[np.argsort(distance, kind="stable")].tolist()

    extra = {
        "instr_coverage": covered,
        "inv_coverage": 1 - len(noise) / len(cost),
        "coverage": {"-1": max(1 - covered, 0)}
        | {str(n): c.weight for n, c in enumerate(clusters)},
        "centroids": {str(n): cluster.representative for n, cluster in enumerate(clusters)},
        "instructions_metric": means(calls.instructions),
        "cycles_metric": means(calls.cycles),
        "ipc_metric": means(calls.instructions / np.maximum(calls.cycles, 1)),
    }
    document = {
        "epsilon": None,
        "extra": extra,
        "clusters": [[number] for number in range(len(clusters))],
        "noise_invocations": noise.tolist(),
        "invocation_sets": list(map(nearest_first, clusters)),
    }
    return msgspec.json.encode(document) + b"\n"
