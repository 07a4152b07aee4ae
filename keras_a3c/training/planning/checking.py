"""The public `check`: what random play shows of an environment, and how a run would read it."""

import itertools
import statistics
from collections import Counter
from typing import Any, Unpack

from keras_a3c.console import figure, warn
from keras_a3c.envs.checks.probe import ON_REQUEST
from keras_a3c.envs.factory import EnvFn
from keras_a3c.envs.spaces.reading import describe_reading
from keras_a3c.settings.config import Config
from keras_a3c.settings.keywords import Settings, as_config, with_settings
from keras_a3c.settings.variants import TORSOS
from keras_a3c.training.planning.environment import number_names
from keras_a3c.training.planning.plan import Plan, make_plan
from keras_a3c.training.planning.probe import rendering_warnings

_MAX_RANGES = 40  # the text lists the ranges of at most this many numbers


class Check(dict[str, Any]):
    """What `keras-a3c check --json` prints. It is shown as the command's text."""

    def __init__(self, entries: dict[str, Any], text: str) -> None:
        super().__init__(entries)
        self._text = text

    def __repr__(self) -> str:
        return self._text


@with_settings
def check(
    config: Config | str | None = None,
    *,
    env_fn: EnvFn | None = None,
    trust: bool = False,
    **settings: Unpack[Settings],
) -> Check:
    """Plays an environment at random, and says how `train` would read it with these arguments.

    Raises:
        ConfigError: if it cannot be trained on.
    """
    plan = make_plan(as_config(config, settings), env_fn, None, ON_REQUEST, trust=trust)
    if not plan.workload.plays:
        reading = {key: x for each in plan.extensions for key, x in each.reading().items()}
        lines = [f"  {subject}: {phrase}" for subject, phrase in reading.items()]
        text = "\n".join([f"{plan.config.imitate} is read as:", *lines, "It can be learned from."])
        return Check({"reading": reading}, text)
    more_warnings = rendering_warnings(plan.env_factory, plan.config.runner_timeout)
    if plan.probed.lowest_reward == plan.probed.highest_reward == 0:
        more_warnings.append(
            f"Rewards are rare: there was none in {plan.probed.agent_steps:,} steps of random "
            "play. An agent learns nothing until it has come upon some."
        )
    for warning in more_warnings:
        warn(warning)
    report = _report(plan, more_warnings)
    return Check(report, _as_text(report))


def _report(plan: Plan, more_warnings: list[str]) -> dict[str, Any]:
    """Returns the report as `--json` prints it."""
    probed, env_spaces = plan.probed, plan.env_spaces
    roles = plan.preprocessor.spaces.roles
    lengths = [episode.length for episode in probed.episodes]
    scores = [episode.score for episode in probed.episodes]
    in_observation = env_spaces.masks and not env_spaces.given_mask
    return {
        "env_id": plan.env_factory.name,
        "reading": describe_reading(
            plan.preprocessor, plan.config.torso in TORSOS, probed.set_sizes
        ),
        "set_sizes": probed.set_sizes,
        "ranges": _ranges(plan),
        "mask": "observation['action_mask']" if in_observation else probed.offered_mask,
        "mask_used": bool(env_spaces.masks),
        "agents": plan.kind.agents,
        "roles": dict(Counter(roles.of_agents)) if roles.are_told_apart else None,
        "takes_turns": plan.kind.takes_turns,
        "opponent": plan.config.opponent,
        "goals": plan.kind.goals,
        "goal_fault": probed.goal_fault,
        "elapsed": plan.config.elapsed,
        "time_unit": plan.config.time_unit if plan.config.elapsed else None,
        "steps": probed.agent_steps,
        "steps_per_second": probed.timing.agent_steps / probed.timing.seconds,
        "reward_range": [probed.lowest_reward, probed.highest_reward],
        "episodes": len(scores),
        "length_range": [min(lengths), max(lengths)] if lengths else None,
        "episode_limit": plan.kind.episode_limit,
        "random_score": statistics.fmean(scores) if scores else None,
        "seed_repeats": probed.seed_repeats,
        "warnings": [*probed.warnings.values(), *more_warnings],
    }


def _ranges(plan: Plan) -> dict[str, dict[str, float]]:
    """Returns the range and typical value of each number in the observation, except images."""
    return {
        name: dict(zip(typical._fields, map(float, values), strict=True))
        for leaf in plan.env_spaces.read_leaves
        if (typical := plan.probed.readings.get(leaf.name))
        for name, *values in zip(number_names(leaf), *typical, strict=True)
    }


def _range_lines(ranges: dict[str, dict[str, float]]) -> list[str]:
    lines = []
    for name, seen in itertools.islice(ranges.items(), _MAX_RANGES):
        centre, scale, low, high, extreme_distance = seen.values()
        text = (
            f"{low:.12g} to {high:.12g}"
            if f"{low:.3g}" == f"{high:.3g}"
            else f"{low:.4g} to {high:.4g}"
        )
        if not scale:
            text = f"always {centre:.7g}"
        elif extreme_distance:
            text += f", but usually {centre:.4g} +/- {scale:.3g}"
        lines.append(f"  {name}: {text}")
    if len(ranges) > _MAX_RANGES:
        lines.append(f"  and {len(ranges) - _MAX_RANGES:,} more, which --json lists")
    return ["Ranges in random play:", *lines] if lines else []


def _as_text(report: dict[str, Any]) -> str:
    """Returns the report as text."""
    limit = (
        f"the limit is {report['episode_limit']:,}"
        if report["episode_limit"]
        else "there is no limit"
    )
    episodes = f"none ended, and {limit}"
    if report["episodes"]:
        episodes = "{:,} to {:,} steps, and {}".format(*report["length_range"], limit)
    elif not report["episode_limit"]:
        episodes += ". If they never end, pass --max_episode_length"
    score = "unknown" if report["random_score"] is None else figure(report["random_score"])
    used = "" if report["mask_used"] else ", not used without --action_mask"
    played = f"{report['episodes']:,} episodes in {report['steps']:,} steps"
    speed = report["steps_per_second"]
    rows = {"Agents": f"{report['agents']}, with one policy"} if report["agents"] > 1 else {}
    if report["roles"]:
        listed = ", ".join(f"{count} x {role}" for role, count in report["roles"].items())
        rows["Agents"] = f"{listed:.500}, with a policy for each role"
    if report["takes_turns"]:
        rows["Turns"] = "the agents take turns, and a step is one move"
    if report["opponent"]:
        rows["Opponent"] = f"{report['opponent']} takes the other seats in evaluation"
    rows |= {
        "Rewards": " to ".join(map(figure, report["reward_range"])),
        "Episodes": episodes,
        "Random score": f"{score}, from {played}",
        "Speed": f"{speed:,.0f} steps a second" if speed >= 10 else f"{speed:.2g} steps a second",
        "A seed repeats": {True: "yes", False: "no", None: "not tried, at this speed"}[
            report["seed_repeats"]
        ],
        "Mask": f"{report['mask']}{used}" if report["mask"] else "none",
    }
    if report["elapsed"]:
        rows["Clock"] = (
            f"info[{report['elapsed']!r}], with a discount of --gamma for each "
            f"{report['time_unit']:.4g}"
        )
    if report["goal_fault"]:
        rows["Goals"] = f"yes, but hindsight cannot relabel them: {report['goal_fault']}"
    elif report["goals"]:
        rows["Goals"] = "yes. --algorithm=sac learns them with hindsight"
    return "\n".join(
        [
            f"{report['env_id']} is read as:",
            *(f"  {entry}: {reading}" for entry, reading in report["reading"].items()),
            *_range_lines(report["ranges"]),
            *(f"{name}: {text}" for name, text in rows.items()),
            f"It can be trained on{', but see the warnings above' if report['warnings'] else ''}.",
        ]
    )
