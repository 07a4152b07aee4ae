"""The learning curve that a notebook shows while a run trains."""

import base64
import io
import time
from collections.abc import Mapping

from keras_a3c.notebook import LiveOutput

_SECONDS_BETWEEN_DRAWINGS = 2.0
_LABELS = {
    "score": "training",
    "evaluation_score": "evaluation",
    "evaluation_role_score": "evaluation as",
    "estimate": "estimate for the",
}


class LiveCurve:
    """A callback of `train`. Call `draw` once more at the end."""

    def __init__(self) -> None:
        self._output, self._due = LiveOutput(), 0.0
        self._lines: dict[str, dict[float, float]] = {}  # by label, and then by step

    def __call__(self, stats: Mapping[str, float]) -> None:
        for key, value in stats.items():
            group, _, name = key.partition("/")
            if group in _LABELS:
                step = stats["evaluation_step" if key.startswith("evaluation") else "step"]
                self._lines.setdefault(f"{_LABELS[group]} {name}".strip(), {})[step] = value
        if time.monotonic() >= self._due:
            self.draw()

    def draw(self) -> None:
        from matplotlib.figure import Figure  # a slow import, which only a notebook needs

        if not self._lines:
            return
        figure, picture = Figure(figsize=(6, 2.6), layout="constrained"), io.BytesIO()
        axes = figure.subplots()
        for label, points in list(self._lines.items())[:10]:
            axes.plot(
                list(points), list(points.values()), marker=".", label=label.replace("$", r"\$")
            )
        axes.set(xlabel="Steps", ylabel="Score")
        axes.grid(alpha=0.3)
        axes.legend(fontsize="small")
        figure.savefig(picture, format="png")
        encoded = base64.b64encode(picture.getvalue()).decode()
        self._output.show({"image/png": encoded, "text/plain": "The learning curve"})
        self._due = time.monotonic() + _SECONDS_BETWEEN_DRAWINGS
