"""The public `export` function, which writes a stored policy as a SavedModel or as one file."""

import dataclasses
from pathlib import Path
from typing import Any

from keras_a3c.errors import ConfigError
from keras_a3c.model.backend import start_tensorflow, tf
from keras_a3c.serving.files.formats import FORMATS, format_of
from keras_a3c.serving.loading import PathLike, open_policy
from keras_a3c.storage.exports import check_export_dir, check_export_name


def export(
    path: PathLike,
    output: PathLike,
    *,
    checkpoint: str = "best",
    greedy: bool | None = None,
    role: str | None = None,
    trust: bool = False,
) -> Path:
    """Exports the policy at `path`, and returns the new file or the new version's folder.

    Args:
        path: a run folder. If `output` is a file, `path` may also be a SavedModel or a folder of
            numbered versions.
        output: a name that ends in `.onnx` or `.tflite`, or else a folder of numbered versions.
        checkpoint: for a run folder, `best` or `latest`.
        greedy: whether the export takes the most likely action or samples one. By default, the
            choice that was saved with the policy is kept.
        role: whose policy, if it was trained on agents with several roles. A file needs one. A
            SavedModel with none has the signatures of every role.
        trust: import and call whatever code the stored `module:name` settings name.

    Raises:
        ConfigError: if a path is wrong, or the format cannot hold the policy.
        ExportError: if the converted file does not agree with the policy.
    """
    output = Path(output).expanduser()
    as_file = output.suffix.lower() in FORMATS
    options: dict[str, Any] = {"checkpoint": checkpoint, "greedy": greedy, "role": role}
    return export_stored(path, output, as_file, **options, trust=trust)


def export_stored(
    path: PathLike,
    output: Path,
    as_file: bool,
    *,
    checkpoint: str,
    greedy: bool | None,
    role: str | None,
    trust: bool,
) -> Path:
    """Does the work of `export`. `as_file` chooses between one file and a folder of versions."""
    stored = open_policy(path, checkpoint, trust=trust)
    is_export, saved_greedy = isinstance(stored.origin, Path), stored.info.greedy
    greedy = saved_greedy if greedy is None else greedy
    config = dataclasses.replace(stored.info.config, greedy=greedy)
    info = dataclasses.replace(stored.info, config=config)
    info = info.for_role(role) if as_file or role is not None else info
    # The score was measured with the saved `greedy`, and does not apply to the other choice.
    score = stored.score if greedy == saved_greedy else None
    if as_file:
        format_of(output)  # refuses a wrong name before the slow import of TensorFlow
        start_tensorflow()
        from keras_a3c.serving.files.export import export_file

        # A GPU multiplies in TF32, which is too coarse to check the file against.
        with tf.device("/CPU:0"):
            network = stored.load_network()
            reference = stored.load_step(info.role) if is_export else None
            export_file(network, info, output, score, reference)
        return output
    if is_export:
        raise ConfigError(f"{path} is already an export. Give a run folder, or add --output=FILE.")
    check_export_dir(output)
    check_export_name("export_dir", str(output))
    network = stored.load_network()
    from keras_a3c.serving.export import export_policy

    return export_policy(network, info, output, score)
