"""The public `report` function, which gathers the evidence and fills in the page."""

import importlib.metadata
import platform
import shlex
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import jinja2

from keras_a3c.envs.factory import EnvFn
from keras_a3c.errors import ConfigError
from keras_a3c.evaluation.environment import Match, find_match
from keras_a3c.policies.source import PolicySource
from keras_a3c.redaction import only_harmless, scrubbed
from keras_a3c.reports import sections
from keras_a3c.reports.episodes import episode_charts, typical
from keras_a3c.reports.film import film_of
from keras_a3c.reports.history import learning
from keras_a3c.reports.importance import importance_by_role
from keras_a3c.reports.parts import Section
from keras_a3c.reports.playing import (
    MOST_STEPS,
    SampledSource,
    find_baseline,
    play,
    play_at_random,
    short_name,
    without_path,
)
from keras_a3c.reports.sweep import checked_sweep, play_sweep
from keras_a3c.serving.loading import PathLike, StoredPolicy, open_policy
from keras_a3c.settings.parsers import to_text
from keras_a3c.settings.variants import FROM_A_LOG
from keras_a3c.storage.atomic import output_file
from keras_a3c.storage.run_folder import RunFolder

_PACKAGES = ("keras-a3c", "tensorflow", "keras", "gymnasium", "numpy")


def report(
    path: PathLike,
    output: PathLike = "report.html",
    *,
    baseline: PathLike | Callable[..., Any] | None = None,
    episodes: int = 50,
    sweep: Mapping[str, Any] | None = None,
    seed: int = 0,
    env_fn: EnvFn | None = None,
    checkpoint: str = "best",
    trust: bool = False,
    **options: Any,
) -> Path:
    """Writes one HTML page of evidence on a run or an export, and returns its path.

    Args:
        baseline: the policy to compare with. By default the run's, or else random play.
        sweep: one argument of the environment, with the values to try: `{"gear": [0.5, 1, 2]}`.
        options: further arguments of `evaluate`, such as `env_kwargs`. Like the other arguments
            here, they mean what they mean there, and give the same figures.

    Raises:
        ConfigError: if the path, the environment or an argument is wrong.
    """
    if (output := Path(output).expanduser()).suffix.lower() not in (".html", ".htm"):
        raise ConfigError(f"--output={output}: expected a name that ends in .html.")
    swept, stored = checked_sweep(sweep), open_policy(path, checkpoint, trust=trust)
    config, folder = stored.info.config, RunFolder(stored.folder, trust=trust)
    parts, finding, command = list[Section | None](), "", ""
    if config.algorithm == FROM_A_LOG:
        estimate = (folder.read_status().get("estimate") if folder.holds_run() else None) or {}
        parts, finding = [sections.estimates(estimate)], sections.estimate_finding(estimate)
    with output_file("output", output) as file:
        if not parts or env_fn or options.get("env_id") or baseline or swept:
            fixed: dict[str, Any] = {"episodes": episodes, "seed": seed, "checkpoint": checkpoint}
            match = find_match(
                Path(path).absolute(), **fixed, trust=trust, env_fn=env_fn, **options
            )
            rival = find_baseline(baseline, stored)
            finding, played = _evidence(match, rival, swept, folder)
            parts = [*played, *parts]
            name = rival.name if rival.rule or rival.stored else "random"
            command = _command(stored, fixed | {"baseline": name} | options)
        loader = jinja2.PackageLoader(__package__, ".")
        pages = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
        page = pages.get_template("page.html").render(
            name=short_name(stored),
            task=scrubbed(config.shareable().env_id or ""),
            algorithm=config.algorithm,
            steps=stored.info.step,
            finding=finding,
            sections=list(filter(None, parts)),
            command=command,
            settings=config.shareable().as_text(),
            versions={"Python": platform.python_version()}
            | {name: importlib.metadata.version(name) for name in _PACKAGES},
        )
        file.write_text(page, "utf-8", "backslashreplace")
    return output


def _evidence(
    match: Match, baseline: PolicySource, swept: tuple[str, list[Any]] | None, folder: RunFolder
) -> tuple[str, list[Section | None]]:
    """Plays all that the page shows. Returns its finding and its sections."""
    source, opponent = (
        SampledSource(**vars(match.source)),
        match.opponent and without_path(match.opponent),
    )
    match = match._replace(source=source, opponent=opponent, most_steps=MOST_STEPS)
    played = play(match, baseline)
    source.sample.close()
    sweep = swept and play_sweep(match, baseline, *swept)
    at_random = play_at_random(match) if baseline.rule or baseline.stored else None
    assert source.sample.spaces is not None
    shares = importance_by_role(source.load(source.sample.spaces), source.sample)
    inputs = [name for each in shares.values() for name in each]
    roles, drawn = sections.by_role(played), []
    for role, own in roles.items():
        drawn += episode_charts(own, 1 if role else 2, role, inputs)
    explanation = (
        "Both start from the same seed. The panels have the first actions, the inputs that matter "
        f"most, and numbers from info. A long episode is thinned to at most {MOST_STEPS} steps, "
        "which can hide quick changes."
        + " A team is shown by one of its agents."
        * bool(played.result.roles and not played.result.seats)
    )
    film = film_of(match, typical(next(iter(roles.values())).episodes))
    return sections.finding(played.result) + (sections.weak_spots(sweep) if sweep else ""), [
        learning(folder, played.result, at_random) if folder.holds_run() else None,
        sections.scores(played, at_random),
        sections.numbers(played, match.limits),
        Section("Single episodes", [explanation], drawn, film),
        sections.importance(shares),
        sections.robustness(sweep) if sweep else None,
    ]


def _command(stored: StoredPolicy, options: Mapping[str, Any]) -> str:
    """Returns the command that gives the page's scores, with no secret and no local path."""
    flags = []
    for name, value in options.items():
        if name == "opponent" and value is not None:
            value = Path(str(getattr(value, "__name__", value))).name
        elif isinstance(value, Mapping):
            value = {key: only_harmless(each) for key, each in value.items()}
        flags += [] if value is None else [scrubbed(f"--{name}={to_text(value)}")]
    return shlex.join(["keras-a3c", "evaluate", short_name(stored), *flags])
