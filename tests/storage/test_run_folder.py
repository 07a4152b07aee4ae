import dataclasses
import errno
import os
import shutil

import numpy as np
import pytest

from keras_a3c import Config, ConfigError, load, train
from keras_a3c.settings.flagfile import MAX_CHARACTERS, read_flag_file
from keras_a3c.storage import exports, formats
from keras_a3c.storage.migrations import read_upgraded_flag_file
from keras_a3c.storage.run_folder import RunFolder
from keras_a3c.storage.tables import Table
from keras_a3c.training.selection.best import BestPolicy
from tests.lab import Lab
from tests.processes import ROOT


@pytest.fixture(scope="module")
def lab():
    return Lab("CartPole-v1", envs_per_runner=1)


@pytest.fixture
def folder(lab, tmp_path):
    folder = RunFolder(tmp_path)
    for step in range(1, 6):
        folder.save_checkpoint(lab.checkpoint(step))
    return folder


def checkpoint_files(folder):
    return sorted(folder.checkpoints.iterdir())


def flip_a_bit(content):
    middle = len(content) // 2
    return content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]


def test_the_last_three_checkpoints_are_kept_and_none_needs_pickle(folder):
    assert [int(file.stem) for file in checkpoint_files(folder)] == [3, 4, 5]
    with np.load(checkpoint_files(folder)[0], allow_pickle=False) as archive:
        assert all(archive[name].dtype != object for name in archive)


@pytest.mark.parametrize("damage", [lambda _: b"", lambda content: content[:-100], flip_a_bit])
def test_a_damaged_checkpoint_is_skipped_for_the_previous_one_with_a_warning(folder, lab, damage):
    newest, warnings = checkpoint_files(folder)[-1], []
    newest.write_bytes(damage(newest.read_bytes()))
    assert folder.latest(warnings.append).info.step == 4
    assert len(warnings) == 1 and f"{newest} is damaged" in warnings[0]
    folder.begin(lab.config, 4)
    assert folder.latest(pytest.fail).info.step == 4


def test_a_folder_whose_checkpoints_are_all_damaged_is_refused_not_restarted(folder):
    for file in checkpoint_files(folder):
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

    before = checkpoint_files(folder)
    with pytest.raises(OSError):
        folder.save_checkpoint(
            dataclasses.replace(lab.checkpoint(6), optimizer={"x": Unwritable()})
        )
    assert checkpoint_files(folder) == before


@pytest.mark.parametrize(
    "content",
    [
        "a,b\n1,0.5\n2,-3\n3,9\n",
        "a,b\n1,0.5\n2,-3\n1",
        "a,b\r\n1,0.5\r\n2,-3",
        "\na, b\r1,0.5\r2,-3\r",
        '\ufeffa,b\r\n1,"0.5"\r\n\r\n2,-3\r\n,\r\n',
        "a,b\n1,0.5\n2,-3\n\0\0",
    ],
)
def test_a_resumed_table_drops_later_and_half_written_rows(tmp_path, content):
    file = tmp_path / "table.csv"
    file.write_bytes(content.encode())
    Table(lambda: file, ["a", "b"], resumed_step=2).append([(3, 123456789.25)])
    assert file.read_bytes() == b"a,b\n1,0.5\n2,-3\n3,123456789.25\n"


def test_a_table_that_is_deleted_during_the_run_gets_its_header_again(tmp_path):
    file = tmp_path / "table.csv"
    table = Table(lambda: file, ["a", "b"], resumed_step=0)
    file.unlink()
    table.append([(1, 2), (3, 4)])
    assert file.read_text() == "a,b\n1,2\n3,4\n"


def test_columns_that_the_user_added_or_moved_are_kept(tmp_path):
    file = tmp_path / "table.csv"
    file.write_text('b,note,a\n0.5,"good, so far",1\n')
    table = Table(lambda: file, ["a", "b"], resumed_step=2)
    file.write_text(file.read_text().rstrip())  # saved again while the run goes on
    table.append([(3, 4)])
    assert file.read_text() == 'b,note,a\n0.5,"good, so far",1\n4,,3\n'


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a;b\n1;0,5\n", "does not begin with the columns a,b"),
        (b"a,b\n1,0,5\n", "line 2: expected plain numbers"),
        (b'a,b\n1,2\n"1,024",2', "line 3: expected plain numbers"),
        (b"a,b\n1,2\n\0\0\0,2\n2,2\n", "line 3"),
        (b"a,b\nnan,2\n", "line 2"),
        (b'a,b\n1,"2\n2,2\n', "unexpected end of data"),
        (b"a,b\n1," + b"2" * 200_000, "field larger"),
        ("a,b\n1,2\n".encode("utf-16"), "can't decode"),
    ],
    ids=range(8),
)
def test_a_table_that_cannot_be_read_whole_is_named_and_left_alone(tmp_path, content, message):
    file = tmp_path / "table.csv"
    file.write_bytes(content)
    with pytest.raises(ConfigError, match=f"table.csv is damaged.*{message}"):
        Table(lambda: file, ["a", "b"], resumed_step=2)
    assert file.read_bytes() == content


def test_settings_of_any_length_that_were_written_can_be_read(folder, lab):
    # Only `read_settings` is exempt from the limit on the size of a flag file.
    readers = {500_000: read_flag_file, MAX_CHARACTERS + 1: lambda _: folder.read_settings()}
    for length, read in readers.items():
        folder.begin(dataclasses.replace(lab.config, env_kwargs={"data": "x" * length}), 5)
        assert "x" * length in str(read(folder.config_file))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("config.flags", "--gamma=high\n", "--gamma=high"),
        ("episodes.csv", "step;score\n", "columns"),
    ],
)
def test_resuming_names_a_stored_file_that_is_bad_and_changes_nothing(
    folder, name, content, message
):
    (folder.path / name).write_text(content)
    with pytest.raises(ConfigError, match=f"{name} is damaged.*{message}"):
        train(Config(run_dir=folder.path))
    assert not folder.status_file.exists()


def test_a_removed_flag_is_dropped_from_a_stored_run_but_not_from_the_users_own_file(tmp_path):
    removed, stored = "--strict_observations=true", ROOT / "tests/samples/format-2/gru/config.flags"
    assert removed in read_flag_file(stored) and removed not in read_upgraded_flag_file(stored)
    (own := tmp_path / "own.flags").write_text(removed)
    assert read_upgraded_flag_file(own) == [removed]


def test_an_export_is_found_behind_a_later_version_that_is_damaged(tmp_path):
    run = ROOT / "tests/samples/format-2/gru"
    export = shutil.copytree(run / "export/1", tmp_path / "1")
    damaged = shutil.copytree(export, tmp_path / "2") / exports.POLICY_FILE
    damaged.write_text('{"format_version": 2, "settings": null}')
    policy = RunFolder(run).policy("best", pytest.fail)
    assert exports.find_export_of(policy, tmp_path) == export


def test_a_damaged_or_missing_best_policy_is_reported(capsys):
    folder = RunFolder(shutil.copytree(ROOT / "tests/samples/format-1/muon", "run"))
    folder.best_file.write_bytes(b"?")
    assert BestPolicy(folder, None).score is None
    assert "policy.npz is damaged" in capsys.readouterr().err
    with pytest.raises(ConfigError, match=r"policy.npz is damaged.*--checkpoint=latest"):
        load("run")
    folder.best_file.unlink()
    load("run")
    assert "policy.npz is missing" in capsys.readouterr().err


def test_a_checkpoint_goes_with_a_folder_that_is_moved_while_it_is_written(lab):
    class Moving:
        def __array__(self, *_, **__):
            os.rename("run", "moved")
            os.makedirs("run/checkpoints")
            return np.zeros(1)

    with (folder := RunFolder("run")).claimed():
        folder.save_checkpoint(dataclasses.replace(lab.checkpoint(6), optimizer={"x": Moving()}))
    assert RunFolder("moved").latest(pytest.fail).info.step == 6
    assert os.listdir("run/checkpoints") == []


def test_a_run_is_running_only_while_a_trainer_holds_its_lock():
    folder = RunFolder("run")
    with folder.claimed():
        folder.write_status("running", None, 5, 1.0, None)
        assert RunFolder("run").read_status()["state"] == "running"
    assert RunFolder("run").read_status()["state"] == "failed"
