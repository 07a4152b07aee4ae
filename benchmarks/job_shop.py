"""Trains on a SimPy job shop with set-up times and due dates, and compares with dispatching rules.

The rules are those of Pinedo's "Scheduling": the shortest processing time, here with its set-up,
the earliest due date, and the apparent tardiness cost with set-ups (Lee et al. 1997).
"""

import argparse
import dataclasses
import tempfile
from collections.abc import Iterator
from typing import Any

import numpy as np
import simpy
from gymnasium import spaces

import keras_a3c

MACHINES, FAMILIES, MINUTES = 4, 4, 1000
MEAN_WORK, SET_UP, MEAN_GAP = 5.0, 4.0, 5.2  # minutes: of an operation, and between arrivals
IN_VIEW = 12  # a machine chooses among this many of its longest-waiting jobs
# The numbers that describe a job in the queue of the machine that has come free.
WORK, ITS_SET_UP, DUE_IN, WORK_LEFT, OPERATIONS_LEFT, NEXT_QUEUE, SAME_FAMILY = range(7)


@dataclasses.dataclass(eq=False)
class Job:
    family: int
    due: float
    operations: list[tuple[int, float]]  # the machine and the minutes of each that is left


class Shop:
    """Each job visits two to four machines. It costs 1 for each minute that it is late."""

    def __init__(self, agent: Any) -> None:
        self.agent, self.env = agent, simpy.Environment()
        self.queues: list[list[Job]] = [[] for _ in range(MACHINES)]
        self.arrivals = [simpy.Container(self.env) for _ in range(MACHINES)]
        self.families, self.open_jobs, self.paid_until = [0] * MACHINES, list[Job](), 0.0
        self.busy_until = [0.0] * MACHINES
        self.env.process(self.customers())
        for machine in range(MACHINES):
            self.env.process(self.work(machine))
        self.env.run(until=MINUTES)
        self.pay()
        fullest = max(range(MACHINES), key=lambda machine: len(self.queues[machine]))
        agent.truncate(self.observe(fullest), time=self.env.now)

    def customers(self) -> Iterator[simpy.Event]:
        random = self.agent.np_random
        while True:
            yield self.env.timeout(random.exponential(MEAN_GAP))
            route = random.permutation(MACHINES)[: random.integers(2, MACHINES + 1)].tolist()
            minutes = random.uniform(1, 2 * MEAN_WORK - 1, len(route)).tolist()
            due = self.env.now + random.uniform(2, 6) * sum(minutes)
            job = Job(int(random.integers(FAMILIES)), due, list(zip(route, minutes, strict=True)))
            self.open_jobs.append(job)
            self.send_on(job)

    def work(self, machine: int) -> Iterator[simpy.Event]:
        queue = self.queues[machine]
        while True:
            yield self.arrivals[machine].get(1)
            self.pay()
            choice = self.agent.act(self.observe(machine), self.env.now) if len(queue) > 1 else 0
            job = queue.pop(choice)
            set_up = SET_UP * (job.family != self.families[machine])
            self.families[machine] = job.family
            self.busy_until[machine] = self.env.now + (minutes := set_up + job.operations.pop(0)[1])
            yield self.env.timeout(minutes)
            self.send_on(job)

    def send_on(self, job: Job) -> None:
        if job.operations:
            self.queues[machine := job.operations[0][0]].append(job)
            self.arrivals[machine].put(1)
        else:
            self.pay()
            self.open_jobs.remove(job)

    def pay(self) -> None:
        now, since = self.env.now, self.paid_until
        self.agent.reward(-sum(now - max(x.due, since) for x in self.open_jobs if x.due < now))
        self.paid_until = now

    def observe(self, machine: int) -> dict[str, np.ndarray]:
        queue, lengths = self.queues[machine], list(map(len, self.queues))
        families = [job.family for job in queue]
        rows = [
            (
                job.operations[0][1],
                SET_UP * (job.family != self.families[machine]),
                job.due - self.env.now,
                sum(minutes for _, minutes in job.operations),
                len(job.operations),
                lengths[job.operations[1][0]] if len(job.operations) > 1 else 0,
                families.count(job.family),
            )
            for job in queue[:IN_VIEW]
        ]
        return {"jobs": np.float32(rows).reshape(-1, 7), "load": self.load(machine)}

    def load(self, machine: int) -> np.ndarray:
        """Sums up the whole shop: each machine's backlog, and how many jobs are short of time."""
        now = self.env.now
        backlogs, slacks = [max(0.0, end - now) for end in self.busy_until], []
        for job in self.open_jobs:
            slacks.append(job.due - now)
            for place, minutes in job.operations:
                backlogs[place] += minutes
                slacks[-1] -= minutes
        urgent = [sum(slack < limit for slack in slacks) for limit in (0, 30, np.inf)]
        return np.float32([backlogs.pop(machine), *sorted(backlogs), *urgent])


def make() -> keras_a3c.Simulation:
    jobs = spaces.Sequence(spaces.Box(-np.inf, np.inf, (7,)), stack=True)
    observation = spaces.Dict(jobs=jobs, load=spaces.Box(0, np.inf, (MACHINES + 3,)))
    return keras_a3c.Simulation(Shop, observation, spaces.Discrete(IN_VIEW))


def shortest_time(observation: dict[str, np.ndarray]) -> int:
    return int(np.argmin(observation["jobs"][:, WORK] + observation["jobs"][:, ITS_SET_UP]))


def earliest_due_date(observation: dict[str, np.ndarray]) -> int:
    return int(np.argmin(observation["jobs"][:, DUE_IN]))


def apparent_tardiness_cost(
    observation: dict[str, np.ndarray], *, scales: tuple[float, float] = (4.0, 0.25)
) -> int:
    """`scales` are the rule's two parameters. These did best in a grid search, on other seeds."""
    jobs = observation["jobs"]
    slack = np.maximum(jobs[:, DUE_IN] - jobs[:, WORK_LEFT], 0)
    urgency = -slack / (scales[0] * MEAN_WORK) - jobs[:, ITS_SET_UP] / (scales[1] * SET_UP)
    return int(np.argmax(urgency - np.log(jobs[:, WORK])))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[61, 62, 63])
    parser.add_argument("--steps", type=int, default=2_000_000)
    parser.add_argument("--episodes", type=int, default=200)
    parser.add_argument("--elapsed", default="elapsed", help="none: ignore the clock")
    options = parser.parse_args()
    task = {"env_id": "benchmarks.job_shop:make", "pick_from": "jobs"}
    means = {}
    for rule in ("shortest_time", "earliest_due_date", "apparent_tardiness_cost"):
        name = f"benchmarks.job_shop:{rule}"
        means[name] = keras_a3c.evaluate(name, episodes=options.episodes, **task).mean
        print(f"{rule}: {means[name]:,.0f}", flush=True)
    best = max(means, key=means.__getitem__)
    for seed in options.seeds:
        with tempfile.TemporaryDirectory() as folder:
            settings = {"seed": seed, "num_timesteps": options.steps, "elapsed": options.elapsed}
            keras_a3c.train(keras_a3c.Config(**task, **settings, run_dir=folder))
            result = keras_a3c.evaluate(folder, episodes=options.episodes, baseline=best)
        print(
            f"Seed {seed}: {result.mean:,.0f}. Beside the best rule: {result.baseline}", flush=True
        )


if __name__ == "__main__":
    main()
