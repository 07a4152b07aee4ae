"""`export`: writes a stored policy as a SavedModel or as one file."""

import dataclasses
from pathlib import Path

from keras_a3c.errors import ConfigError
from keras_a3c.serving.files.formats import FORMATS, format_of
from keras_a3c.serving.loading import PathLike, open_policy
from keras_a3c.storage.exports import check_export_dir, check_export_name


def export(
    path: PathLike,
    output: PathLike,
    *,
    checkpoint: str = "best",
    greedy: bool | None = None,
    trust: bool = False,
) -> Path:
    """Writes the policy at `path`, and returns the file or the new version's folder.

    Args:
        path: a run folder. For one file, it may also be a SavedModel or a folder of versions.
        output: a name that ends in `.onnx` or `.tflite`, or else a folder of numbered versions.
        checkpoint: for a run folder, `best` or `latest`.
        greedy: by default, as the policy was saved.
        trust: follow the `module:name` settings that are stored there, whatever they lead to.

    Raises:
        ConfigError: if a path is wrong, or the format cannot hold the policy.
        ExportError: if the converted file does not agree with the policy.
    """
    output = Path(output).expanduser()
    as_file = output.suffix.lower() in FORMATS
    return export_stored(path, output, as_file, checkpoint=checkpoint, greedy=greedy, trust=trust)


def export_stored(
    path: PathLike,
    output: Path,
    as_file: bool,
    *,
    checkpoint: str,
    greedy: bool | None,
    trust: bool,
) -> Path:
    stored = open_policy(path, checkpoint, trust=trust)
    is_export, saved = isinstance(stored.origin, Path), stored.info.config
    config = dataclasses.replace(saved, greedy=saved.greedy if greedy is None else greedy)
    info = dataclasses.replace(stored.info, config=config)
    score = stored.score if config.greedy == saved.greedy else None
    if as_file:
        format_of(output)
        network = stored.load_network()
        from keras_a3c.serving.files.export import export_file

        export_file(network, info, output, score, stored.load_step() if is_export else None)
        return output
    if is_export:
        raise ConfigError(f"{path} is already an export. `export` takes a run folder, or --output.")
    check_export_dir(output)
    check_export_name("export_dir", str(output))
    network = stored.load_network()
    from keras_a3c.serving.export import export_policy

    return export_policy(network, info, output, score)
