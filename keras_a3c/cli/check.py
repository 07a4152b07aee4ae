"""Plays an environment at random, and says how training would read it.

It takes the flags of `train`, and needs no TensorFlow. Exit status 2: it cannot be trained on."""

import contextlib
import json
import statistics
import sys
from typing import TYPE_CHECKING, Any

from keras_a3c.cli.options import training_config
from keras_a3c.console import figure, warn
from keras_a3c.settings import parsers
from keras_a3c.settings.command_line import TRAIN_OPTIONS, Option
from keras_a3c.settings.variants import TORSOS

if TYPE_CHECKING:
    from keras_a3c.training.plan import Plan

USAGE = "check ENV_ID [flags]"
OPTIONS = {"json": Option(parsers.boolean, False, "Print the report as JSON.")} | {
    name: option for name, option in TRAIN_OPTIONS.items() if name != "run_dir"
}


def run(positional: list[str], flags: dict[str, Any]) -> None:
    as_json = flags.pop("json", False)
    config = training_config(positional, flags)
    from keras_a3c.envs.check import ON_REQUEST
    from keras_a3c.envs.check_rendering import rendering_faults
    from keras_a3c.training.plan import make_plan

    with contextlib.redirect_stdout(sys.stderr):  # the environment's prints are not results
        plan = make_plan(config, None, None, ON_REQUEST)
        more_warnings = rendering_faults(plan.env_factory)
    if plan.findings.lowest_reward == plan.findings.highest_reward == 0:
        more_warnings.append(
            f"Rewards are rare: there was none in {plan.findings.agent_steps:,} steps of random "
            "play. An agent learns nothing until it has come upon some."
        )
    for sentence in more_warnings:
        warn(sentence)
    report = _report(plan, more_warnings)
    print(json.dumps(report) if as_json else _in_words(report))


def _report(plan: "Plan", more_warnings: list[str]) -> dict[str, Any]:
    from keras_a3c.envs.reading import describe_reading

    findings, env_spaces = plan.findings, plan.env_spaces
    lengths = [episode.length for episode in findings.episodes]
    scores = [episode.score for episode in findings.episodes]
    in_observation = env_spaces.masks and not env_spaces.given_mask
    return {
        "env_id": plan.config.env_id,
        "reading": describe_reading(plan.preprocessor, plan.config.torso in TORSOS),
        "mask": "observation['action_mask']" if in_observation else findings.offered_mask,
        "mask_used": bool(env_spaces.masks),
        "agents": plan.kind.agents,
        "steps": findings.agent_steps,
        "steps_per_second": findings.agent_steps / findings.seconds,
        "reward_range": [findings.lowest_reward, findings.highest_reward],
        "episodes": len(scores),
        "length_range": [min(lengths), max(lengths)] if lengths else None,
        "episode_limit": plan.kind.episode_limit,
        "random_score": statistics.fmean(scores) if scores else None,
        "seed_repeats": findings.seed_repeats,
        "warnings": [*findings.warnings.values(), *more_warnings],
    }


def _in_words(report: dict[str, Any]) -> str:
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
    return "\n".join(
        [
            f"{report['env_id']} is read as:",
            *(f"  {entry}: {reading}" for entry, reading in report["reading"].items()),
            *(f"{name}: {text}" for name, text in rows.items()),
            f"It can be trained on{', but see the warnings above' if report['warnings'] else ''}.",
        ]
    )
