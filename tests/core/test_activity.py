"""Work, waiting and a runtime's own code in sampled profiles, and time off the CPU."""

import subprocess

import numpy as np
import pytest

import hotlens
from hotlens.analysis.activity import waiting_in
from hotlens.formats.perf.blocking import BLOCKED, IN, PREEMPTED, blocked_time
from hotlens.model.answers import Waiting
from hotlens.model.facts import Samples
from hotlens.model.frames import Site
from hotlens.model.problems import HotlensError
from hotlens.workflows.record import Sampling, record_profile
from tests.support import program, run

STACKS = {
    "waiting": [
        "__kmpc_barrier;__kmp_wait_4;sched_yield",
        "GOMP_parallel;gomp_team_barrier_wait_end",
        "GOMP_critical_start;gomp_mutex_lock_slow",
        "pthread_mutex_lock;futex_wait",
        "pthread_cond_wait",
        "tbb::detail::r1::task_dispatcher::receive_or_steal_task",
    ],
    "runtime": ["__kmpc_omp_task_alloc", "GOMP_loop_end_nowait", "pthread_mutex_lock"],
    "work": [
        "waitpid;do_wait",
        "do_spin",
        "my_barrier_wait",
        "__kmpc_barrier;__kmp_invoke_task;dgemm",
        "tbb::detail::r1::wait;memcpy",
    ],
}
BLOCKING = r"""#include <pthread.h>
#include <stdio.h>
#include <time.h>
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static volatile int is_trying;
static long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000L + time.tv_nsec;
}
static void *other(void *unused) {
    long start = now();
    is_trying = 1;
    pthread_mutex_lock(&mutex);
    printf("%ld\n", now() - start);
    return NULL;
}
int main(void) {
    pthread_t thread;
    pthread_mutex_lock(&mutex);
    pthread_create(&thread, NULL, other, NULL);
    while (!is_trying);
    nanosleep(&(struct timespec){0, 500000000}, NULL);
    pthread_mutex_unlock(&mutex);
    pthread_join(thread, NULL);
}
"""


@pytest.mark.parametrize(("kind", "stack"), [(k, s) for k, each in STACKS.items() for s in each])
def test_a_stack_is_work_waiting_or_runtime(tmp_path, kind, stack):
    (tmp_path / "a.c").write_text("void f(void) {\n  g();\n}\n")
    (tmp_path / "run.folded").write_text(f"f (a.c:2);{stack} 3\nf (a.c:2);GOMP_barrier 1\n")
    (row,) = hotlens.open(tmp_path).lines()["lines"]
    expected = {"work": 0, "waiting": 1, "runtime": 0}
    expected[kind] += 3
    assert {name: row[name] for name in expected} == expected


def test_the_module_decides_what_a_common_name_means():
    assert waiting_in(Site(function="do_wait", module="[kernel.kallsyms]")) is None
    assert waiting_in(Site(function="do_wait", module="/bin/app")) is None
    assert waiting_in(Site(function="do_wait", module="/lib/libgomp.so.1")) == Waiting("OpenMP")
    assert waiting_in(Site(module="/lib/libomp.so.5")) == Waiting("OpenMP", is_certain=False)


def test_lines_are_ranked_by_work(tmp_path):
    (tmp_path / "a.c").write_text("void f(void) {\n  g();\n#pragma omp barrier\n}\n")
    (tmp_path / "run.folded").write_text("f (a.c:2) 10\nf (a.c:3);__kmpc_barrier 30\n")
    document = hotlens.open(tmp_path).lines()
    assert [(row["line"], row["self"]) for row in document["lines"]] == [(2, 10), (3, 30)]
    assert [each["message"] for each in document["findings"]] == [
        "Its self cost is 100.0% waiting."
    ]
    text = run(tmp_path, "lines").stdout
    assert "25.0% work, 75.0% waiting" in text and text.index("a.c:2") < text.index("a.c:3")


def test_only_blocking_that_ends_is_time_off_the_cpu():
    stack, thread, time = np.array([(0, 1, 10), (1, 2, 12), (2, 1, 50), (3, 2, 60)]).T
    samples = Samples(stack=stack, weights=[], thread=thread, time=time)
    switches = [(1, 11, BLOCKED), (2, 13, PREEMPTED), (2, 20, IN), (1, 41, IN), (1, 51, BLOCKED)]
    found = blocked_time(samples, np.array([*switches, (2, 61, BLOCKED), (2, 68, IN)]))
    assert (found.stack.tolist(), found.weights[0].values.tolist()) == ([0, 3], [30, 7])


def test_time_blocked_on_a_lock_reaches_its_line(tmp_path):
    program("perf")
    (tmp_path / "a.c").write_text(BLOCKING)
    subprocess.run([program("gcc"), "-g", "-pthread", "a.c"], cwd=tmp_path, check=True)
    with open(tmp_path / "waited", "w") as waited:
        try:
            sampling = Sampling(off_cpu=True)
            record_profile([str(tmp_path / "a.out")], sampling, tmp_path / "perf.data", waited)
        except HotlensError as error:
            pytest.skip(str(error))
    rows = hotlens.open(tmp_path).lines(metric="off-cpu")["lines"]
    found = {row["line"]: row["self"] for row in rows}
    assert found[14] == pytest.approx(int((tmp_path / "waited").read_text()), rel=0.1)
    assert found[23] >= 0.9 * 500 * 10**6
