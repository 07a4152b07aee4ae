"""The cache's store: it is bounded and private, and no fault in it reaches a run."""

import concurrent.futures
import os
import time
from pathlib import Path

import pytest

from keras_a3c import cache


@pytest.fixture
def folder(own_cache):
    return own_cache / "keras-a3c"


def test_an_entry_is_made_once_and_only_its_owner_can_read_it(folder):
    made = []
    for _ in range(2):
        assert cache.fetch("key", lambda: made.append(1) or {"a": b"1"}) == {"a": b"1"}
    assert made == [1] and os.listdir(folder) == ["key"]
    assert [each.stat().st_mode & 0o777 for each in (folder, folder / "key")] == [0o700, 0o600]


def test_those_who_need_an_entry_at_the_same_time_wait_for_one_to_make_it(folder):
    made = []

    def make():
        made.append(1)
        time.sleep(0.1)
        return {"a": b"1"}

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert list(pool.map(cache.fetch, ["key"] * 4, [make] * 4)) == [{"a": b"1"}] * 4
    assert made == [1] and os.listdir(folder) == ["key"]


def test_a_damaged_entry_is_never_read_as_something_else(folder):
    cache.write("key", files := {"a": b"content"})
    whole = (folder / "key").read_bytes()
    for place in range(len(whole)):
        changed = whole[:place] + bytes([whole[place] ^ 0xFF]) + whole[place + 1 :]
        for damaged in (whole[:place], changed):
            (folder / "key").write_bytes(damaged)
            assert cache.read("key") in ({}, files)


def test_a_folder_that_others_can_change_or_that_cannot_be_made_is_not_used(folder, monkeypatch):
    cache.write("key", {"a": b"1"})
    folder.chmod(0o770)
    assert cache.fetch("key", lambda: {"a": b"2"}) == {"a": b"2"}
    Path("file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", os.path.abspath("file"))
    assert cache.fetch("key", lambda: {"a": b"3"}) == {"a": b"3"}


def test_the_entries_that_were_used_longest_ago_make_room(folder, monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 3500)
    for age, key in enumerate("abc"):
        cache.write(key, {"file": bytes(1000)})
        os.utime(folder / key, (age, age))
    cache.read("a")
    cache.write("d", {"file": bytes(1000)})
    assert sorted(os.listdir(folder)) == ["a", "c", "d"]


def test_other_source_has_other_keys_and_a_process_that_was_upgraded_stores_nothing(
    folder, monkeypatch
):
    key = cache.key_of("update")
    monkeypatch.setattr(cache, "_SOURCE_AT_IMPORT", "the version before")
    assert cache.key_of("update") != key
    cache.write(key, {"a": b"1"})
    assert not cache.read(key)


def test_writers_that_race_leave_a_whole_entry(folder):
    files = {"a": os.urandom(200_000)}

    def write_and_read(_):
        cache.write("key", files)
        return cache.read("key") in ({}, files)

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert all(pool.map(write_and_read, range(24)))
    assert cache.read("key") == files and os.listdir(folder) == ["key"]
