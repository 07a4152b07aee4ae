"""Serves a policy over HTTP, with TensorFlow Serving's REST API.

PATH is a SavedModel, a folder of numbered versions, or a run folder, whose exports are then served.
New versions are loaded as they appear. The command prints the model's URL when it is ready."""

from typing import Any

from keras_a3c.cli.options import ROLE, TRUST, single_path, with_defaults
from keras_a3c.extras import require
from keras_a3c.settings import parsers
from keras_a3c.settings.option import Option

USAGE = "serve PATH [flags]"
OPTIONS = (
    {
        "host": Option(parsers.text, "127.0.0.1", "The address to listen on."),
        "port": Option(parsers.integer(0, 65535), 8501, "The port to listen on. 0: any free port."),
        "model_name": Option(
            parsers.optional(parsers.text),
            None,
            "The model's name in URLs. None: the folder's name.",
        ),
    }
    | ROLE
    | TRUST
)


def run(positional: list[str], flags: dict[str, Any]) -> None:
    path, flags = single_path(positional, USAGE), with_defaults(OPTIONS, flags)
    require("serve", "`serve`")
    from keras_a3c.serving.rest.server import serve
    from keras_a3c.serving.rest.source import find_source

    source = find_source(path, flags["model_name"], flags["role"], trust=flags["trust"])
    serve(source, flags["host"], flags["port"])
