import pytest
from hypothesis import given
from hypothesis import strategies as st

from keras_a3c import ConfigError
from keras_a3c.cli.options import parse_command_line
from keras_a3c.settings.algorithm_settings import built_in_options
from keras_a3c.settings.flagfile import format_flags, read_flag_file

JSON = '{"a": "x #y --z", "b": 1}'
CLEAN = f"--env_id=CartPole-v1\n--stop_at_score=-9\n--synchronous\n--env_kwargs={JSON}\n"
EXPECTED = {
    "env_id": "CartPole-v1",
    "stop_at_score": -9,
    "synchronous": True,
    "env_kwargs": {"a": "x #y --z", "b": 1},
}


def settings(path):
    positional, flags = parse_command_line(built_in_options(), ["--flagfile", str(path)])
    assert positional == []
    return flags


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.rstrip(),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", " \t\n\n   "),
        CLEAN.replace("\n", "\n    # a comment, it's indented\n"),
        CLEAN.replace("\n", "  # it's a trailing comment\n"),
        CLEAN.replace("\n", " \\\n"),
        CLEAN.replace("\n", " "),
        CLEAN.replace("=", " "),
        CLEAN.replace("=", " = "),
        CLEAN.replace("CartPole-v1", '"CartPole-v1"').replace(JSON, f"'{JSON}'  # quoted"),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, content):
    (tmp_path / "a.flags").write_bytes(content.encode())
    assert settings(tmp_path / "a.flags") == EXPECTED


@given(st.text(" #-'\"\\=aé{}$", min_size=1))
def test_any_text_written_reads_back(tmp_path_factory, value):
    file = tmp_path_factory.getbasetemp() / "written.flags"
    file.write_text(format_flags({"load": value, "seed": "1"}), encoding="utf-8")
    assert read_flag_file(file) == [f"--load={value}", "--seed=1"]


def test_a_nested_file_is_found_beside_the_file_that_names_it(tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/a.flags").write_text("--seed=1\n--flagfile=b.flags\n")
    (tmp_path / "sub/b.flags").write_text("--seed=2\n")
    (tmp_path / "b.flags").write_text("--seed=3\n")
    assert settings("sub/a.flags") == {"seed": 2}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"0": b"--flagfile=1", "1": b"--flagfile=0"}, "include each other"),
        (
            {str(n): f"--flagfile={n + 1}\n".encode() * 9 for n in range(20)} | {"20": b""},
            "more than 64",
        ),
        ({"0": b"--seed=1\n" * 20_000}, "over 15,000 flags"),
        ({"0": b"--flagfile=/dev/zero"}, "over 2,000,000 characters"),
        ({"0": "--seed=1".encode("utf-16")}, "not UTF-8"),
        ({"0": b"\nseed=1"}, "line 2: expected --name=value"),
        ({}, "Cannot read the flag file"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, files, message):
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    with pytest.raises(ConfigError, match=message):
        settings("0")
