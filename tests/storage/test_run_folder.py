import dataclasses
import errno

import numpy as np
import pytest

from keras_a3c import ConfigError
from keras_a3c.storage import formats
from keras_a3c.storage.run_folder import RunFolder
from keras_a3c.storage.tables import Table
from tests.lab import Lab


@pytest.fixture(scope="module")
def lab():
    return Lab("CartPole-v1", envs_per_runner=1)


@pytest.fixture
def folder(lab, tmp_path):
    folder = RunFolder(tmp_path)
    for step in range(1, 6):
        folder.save_checkpoint(lab.checkpoint(step))
    return folder


def files(folder):
    return sorted(folder.checkpoints.iterdir())


def flip_a_bit(content):
    middle = len(content) // 2
    return content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]


def test_the_last_three_checkpoints_are_kept_and_none_needs_pickle(folder):
    assert [int(file.stem) for file in files(folder)] == [3, 4, 5]
    with np.load(files(folder)[0], allow_pickle=False) as archive:
        assert all(archive[name].dtype != object for name in archive)


@pytest.mark.parametrize("damage", [lambda _: b"", lambda content: content[:-100], flip_a_bit])
def test_a_damaged_checkpoint_gives_way_to_the_one_before_with_a_warning(folder, lab, damage):
    newest, warnings = files(folder)[-1], []
    newest.write_bytes(damage(newest.read_bytes()))
    assert folder.latest(warnings.append).info.step == 4
    assert len(warnings) == 1 and f"{newest} is damaged" in warnings[0]
    folder.begin(lab.config, 4)
    assert folder.latest(pytest.fail).info.step == 4


def test_a_folder_whose_checkpoints_are_all_damaged_is_refused_not_restarted(folder):
    for file in files(folder):
        file.write_bytes(b"?")
    with pytest.raises(ConfigError, match=r"Every checkpoint .* is damaged"):
        folder.latest(lambda _: None)


def test_a_checkpoint_from_a_newer_release_is_refused_not_skipped(folder, lab, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(formats, "FORMAT_VERSION", 99)
        folder.save_checkpoint(lab.checkpoint(6))
    with pytest.raises(ConfigError, match="format version 99"):
        folder.latest(pytest.fail)


def test_a_write_that_fails_halfway_leaves_the_folder_as_it_was(folder, lab):
    class Unwritable:
        def __array__(self, *_, **__):
            raise OSError(errno.ENOSPC, "No space left on device")

    before = files(folder)
    with pytest.raises(OSError):
        folder.save_checkpoint(
            dataclasses.replace(lab.checkpoint(6), optimizer={"x": Unwritable()})
        )
    assert files(folder) == before


@pytest.mark.parametrize(
    "content",
    [
        "a,b\n1,0.5\n2,-3\n3,9\n",
        "a,b\n1,0.5\n2,-3\n1",
        '\ufeffa,b\r\n1,"0.5"\r\n\r\n2,-3\r\n,\r\n',
        "a,b\n1,0.5\n2,-3\n\0\0",
    ],
)
def test_a_resumed_table_is_one_clean_history(tmp_path, content):
    file = tmp_path / "table.csv"
    file.write_bytes(content.encode())
    Table(file, ["a", "b"], resumed_step=2).append([(3, 123456789.25)])
    assert file.read_bytes() == b"a,b\n1,0.5\n2,-3\n3,123456789.25\n"


def test_a_table_that_cannot_be_read_is_left_alone(tmp_path):
    file = tmp_path / "table.csv"
    file.write_text("a;b\n1;0,5\n")
    with pytest.raises(ConfigError, match="does not begin with the columns a,b"):
        Table(file, ["a", "b"], resumed_step=2)
    assert file.read_text() == "a;b\n1;0,5\n"
