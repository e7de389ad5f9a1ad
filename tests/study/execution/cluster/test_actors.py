"""The pool's decisions on simulated clusters, which can be larger and shorter of memory than ours.

`test_faults` holds real Ray to the behaviour that is simulated here.
"""

import pickle
import random
from collections import Counter
from queue import SimpleQueue
from types import SimpleNamespace

import pytest

from study.execution.cluster import actors, faults
from study.execution.cluster.actors import ActorPool, PoolSize
from study.execution.cluster.memory import Budget
from study.execution.cluster.messages import Done, Lost, Node, Placed, Ready, Surveyed, Working
from study.execution.needs import Needs
from study.execution.worker import Output
from tasks.errors import InputError

GB = 2**30


class Cluster:
    """A driver whose tasks are the bytes that they need. A node that is overfull loses one."""

    def __init__(self, nodes, rng, monitored=True):
        self.cpus = {Node(str(k), f"node{k}", gb * GB): cpus for k, (cpus, gb) in enumerate(nodes)}
        self.rng, self.monitored, self.events = rng, monitored, SimpleQueue()
        self.reserved, self.placed, self.running = {}, {}, {}
        self.kills, self.busiest = 0, Counter()

    def start(self, actor, memory):
        self.reserved[actor] = memory

    def begin(self, actor, task, dataset):
        self.running[actor] = pickle.loads(task)

    def kill(self, actor):
        for table in (self.reserved, self.placed, self.running):
            table.pop(actor, None)

    def step(self):
        for node, cpus in self.cpus.items():
            here = [actor for actor, where in self.placed.items() if where == node]
            for actor in sorted(self.reserved.keys() - self.placed.keys()):
                fits = sum(self.reserved[a] for a in [*here, actor]) <= node.memory
                if fits and len(here) < cpus:
                    here.append(actor)
                    self.placed[actor] = node
                    self.events.put(Placed(actor, node))
                    self.events.put(Ready(actor))
            busy = [actor for actor in here if actor in self.running]
            self.busiest[node.name] = max(self.busiest[node.name], len(busy))
            while sum(self.running[actor] for actor in busy) > node.memory:
                self.kill(victim := busy.pop(self.rng.randrange(len(busy))))
                self.kills += 1
                self.events.put(Lost(victim, "killed", out_of_memory=self.monitored))
            for actor in busy:
                if self.rng.random() < 0.3:
                    need = self.running.pop(actor)
                    self.events.put(Done(actor, pickle.dumps(Output()), peak=need))


class Need:
    """A task that is nothing but the bytes that it needs."""

    trial, pipeline = SimpleNamespace(dataset="d"), None

    def __init__(self, number, gb):
        self.number, self.bytes = number, int(gb * GB)

    def for_worker(self, warm):
        return self.bytes


def study(cluster, needs, budget, steps=20_000):
    """Return each task's cause of failure, and what was announced."""
    tasks = [Need(*need) for need in enumerate(needs)]
    dispatcher = SimpleNamespace(take=lambda *_: tasks.pop(0) if tasks else None)
    causes, said, size = {}, [], PoolSize(len(needs), len(needs), asked=False)
    pool = ActorPool(cluster, cluster.events, budget, size, Needs(), None, said.append)
    for _ in range(steps):
        dispatcher.width = dispatcher.most_workers = len(needs) - len(causes)
        pool.feed(dispatcher)
        cluster.step()
        for task, output, _ in pool.collect():
            assert task.number not in causes
            causes[task.number] = output.failure and output.failure.cause
        if len(causes) == len(needs):
            break
    return [causes.get(k, "unfinished") for k in range(len(needs))], said


@pytest.fixture(autouse=True)
def _no_pauses(monkeypatch):
    monkeypatch.setattr(actors, "POLL_SECONDS", 0)


@pytest.mark.parametrize("monitored", [True, False], ids=["killed by Ray", "killed by the system"])
def test_every_trial_that_fits_alone_finishes(monitored):
    for seed in range(60):
        rng = random.Random(seed)
        nodes = [(rng.randint(1, 32), rng.choice([8, 16, 64])) for _ in range(rng.randint(1, 3))]
        needs = [rng.choice([0.3, 0.3, 2, 5, 7.9]) for _ in range(rng.randint(1, 80))]
        budget = Budget(GB // 4, foresee=rng.random() < 0.5)
        causes, _ = study(Cluster(nodes, rng, monitored), needs, budget)
        assert causes == [None] * len(needs), seed


def test_a_trial_that_fits_nowhere_fails_alone():
    causes, said = study(Cluster([(8, 8)], random.Random(0)), [1, 9, 1, 1], Budget(GB // 4, True))
    too_large = "its worker process ran out of memory, in each of 4 attempts"
    assert causes == [None, too_large, None, None]
    assert said[-1] == "node0 ran out of memory, so it will compute 1 at a time."


def test_where_memory_is_ample_every_cpu_works_and_nothing_is_reserved():
    cluster, budget = Cluster([(8, 16), (4, 8)], random.Random(0)), Budget(GB // 4, foresee=True)
    assert study(cluster, [1.9] * 50, budget) == ([None] * 50, [])
    assert (cluster.busiest, budget.reservation) == ({"node0": 8, "node1": 4}, 0)


def test_a_known_need_is_met_before_any_kill_and_on_each_node_by_its_size():
    cluster = Cluster([(16, 8), (16, 24)], random.Random(0))
    causes, said = study(cluster, [2] * 100, Budget(2 * GB, foresee=True))
    assert (set(causes), cluster.kills) == ({None}, 0)
    assert cluster.busiest == {"node0": 4, "node1": 12}
    assert said == [
        "node0 has too little memory for a worker on every core, so it will compute 4 at a time."
    ]


def test_a_measured_peak_spares_the_later_trials():
    cluster = Cluster([(8, 8)], random.Random(0))
    causes, _ = study(cluster, [3, *[0.1] * 100, *[3] * 20], Budget(GB // 4, foresee=True))
    assert (set(causes), cluster.kills) == ({None}, 0)


def test_a_number_of_workers_that_the_user_gave_is_kept_until_a_kill():
    cluster = Cluster([(8, 8)], random.Random(0))
    assert study(cluster, [3, *[0.1] * 100], Budget(4 * GB, foresee=False))[1] == []
    assert cluster.busiest == {"node0": 8}


def test_a_cluster_with_no_free_cpu_is_not_waited_for_in_silence(monkeypatch):
    monkeypatch.setattr(faults, "QUIET_SECONDS", -1)
    _, said = study(Cluster([(0, 8)], random.Random(0)), [1], Budget(GB, True), steps=5)
    assert said == ["Waiting for Ray to find 1 CPU, and free memory, for a worker."]


class LongFits(Cluster):
    """Its tasks end only when told to. Those that need memory are large fits."""

    def __init__(self, cpus):
        super().__init__([], random.Random(0))
        self.cpus = {Node("0", "node0", 64 * GB, cpus=cpus): cpus}
        self.rng.random, self.threads = lambda: 1, {}

    def go_on(self, actor, threads):
        self.threads[actor] = threads

    def shares(self, pool, dispatcher):
        for _ in range(5):
            pool.feed(dispatcher)
            self.step()
            for actor, need in self.running.items():
                self.events.put(Working(actor, "", wants_threads=bool(need)))
            pool.collect()
        return sorted(self.threads[actor] for actor in self.running)


def long_fits(cluster, size, sizes):
    tasks = [Need(*need) for need in enumerate(sizes)]
    dispatcher = SimpleNamespace(take=lambda *_: tasks.pop(0) if tasks else None)
    dispatcher.width = dispatcher.most_workers = len(sizes)
    budget = Budget(1, foresee=False)
    return ActorPool(cluster, cluster.events, budget, size, Needs(), None, print), dispatcher


@pytest.mark.parametrize(
    ("size", "taken_by_others", "shares"),
    [
        (PoolSize(3, 3, False, own_cores=8), 0, [1, 3, 4]),
        (PoolSize(3, 3, True, own_cores=3), 0, [1, 1, 1]),
        (PoolSize(3, 100, False), 0, [1, 3, 4]),
        (PoolSize(3, 100, False), 3, [1, 2, 2]),
        (PoolSize(4, 4, True), 0, [1, 1, 2]),
    ],
    ids=["private", "private with --workers", "cluster", "busy cluster", "cluster with --workers"],
)
def test_large_fits_share_the_idle_cores_that_are_ours(size, taken_by_others, shares):
    cluster = LongFits(8)
    cluster.cpus = dict.fromkeys(cluster.cpus, 8 - taken_by_others)
    assert cluster.shares(*long_fits(cluster, size, [1, 0, 1])) == shares


def test_a_fit_gains_a_core_when_another_ends_and_returns_it_for_new_work():
    cluster = LongFits(2)
    pool, dispatcher = long_fits(cluster, PoolSize(2, 2, False, own_cores=2), [1, 1])
    assert cluster.shares(pool, dispatcher) == [1, 1]
    del cluster.running[0]
    cluster.events.put(Done(0, pickle.dumps(Output()), peak=0))
    assert cluster.shares(pool, dispatcher) == [2]
    dispatcher.take = lambda *_: Need(2, 0)
    assert cluster.shares(pool, dispatcher) == [1, 1]


def test_the_wait_for_a_node_with_enough_gpus_is_announced_and_ends(monkeypatch):
    monkeypatch.setattr(faults, "NODE_SECONDS", 0)
    cluster, said = Cluster([], random.Random(0)), []
    nodes = Node("0", "cpus", GB, cpus=8, gpus=1), Node("1", "gpus", GB, cpus=1, gpus=8)
    cluster.events.put(Surveyed(nodes))
    size, budget = PoolSize(1, 1, False), Budget(1, foresee=False)
    pool = ActorPool(cluster, cluster.events, budget, size, Needs(2, 2), None, said.append)
    with pytest.raises(InputError, match="needs 2 CPUs and 2 GPUs, and no node"):
        pool.wait_for_a_worker()
    assert "for such a node to join" in said[0]
