"""The section with a run's learning curve."""

import contextlib

import numpy as np

from keras_a3c.errors import ConfigError
from keras_a3c.evaluation.scores import Evaluation
from keras_a3c.experiments.curves import read_curves
from keras_a3c.reports import charts
from keras_a3c.reports.charts import Line
from keras_a3c.reports.parts import Chart, Section
from keras_a3c.storage.run_folder import RunFolder
from keras_a3c.training.records.events import read_scalars


def learning(folder: RunFolder, result: Evaluation, at_random: Evaluation | None) -> Section | None:
    """Returns None if the folder has no history. `at_random` is None if that is the baseline."""
    curves: dict[str, list[Line]] = {}  # by role
    if result.roles_compete:
        for role in result.roles:
            points = read_scalars(folder.tensorboard, f"evaluation_role_score/{role}")
            steps, scores = np.reshape(points, (-1, 2)).T
            curves[role] = [Line("evaluation", steps, scores, charts.POLICY)] if points else []
    else:
        kinds = {} if result.opponent else {"training": charts.TRAINING}  # a game plays itself
        for kind, style in (kinds | {"evaluation": charts.POLICY}).items():
            with contextlib.suppress(ConfigError):  # it has no such scores
                [curve] = read_curves([folder.path], "step", kind)
                curves.setdefault("", []).append(Line(kind, curve.x, curve.scores[0], style))
    drawn = []
    for role, lines in ((role, lines) for role, lines in curves.items() if lines):
        if baseline := result.baseline and result.baseline.roles.get(role, result.baseline):
            lines.append(Line(baseline.name, None, baseline.mean, charts.BASELINE))
        if at_random:
            score = at_random.roles.get(role, at_random.mean)
            lines.append(Line("random play", None, score, charts.RANDOM))
        caption = f"The score{f' as {role}' * bool(role)} while it learned."
        drawn.append(Chart(caption, charts.curves(lines, "Steps", "Score")))
    explanation = (
        "Evaluations play a few fixed episodes, which choose the policy, so they flatter it. "
        + "Training episodes include exploration. " * (not result.opponent)
        + "A level line is a mean over the fresh episodes of this report."
    )
    return Section("Learning", [explanation], drawn) if drawn else None
