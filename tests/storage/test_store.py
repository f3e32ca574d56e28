import os
import stat
from contextlib import closing
from dataclasses import replace

import pytest

from whydrift.errors import UsageError
from whydrift.storage import checkpoint as checkpoints
from whydrift.storage.checkpoint import Checkpoint, Position
from whydrift.storage.store import Store


def numbered(number):
    return Checkpoint(Position("t", lineage="us", offsets={0: number}), b"monitor", b"outputs")


@pytest.fixture
def store(tmp_path):
    with closing(Store(tmp_path / "state" / "t")) as opened:
        assert opened.load() is None
        opened.save(numbered(1))
        opened.save(numbered(2))
        yield opened


def test_only_the_owner_can_read_the_state(store):
    assert store.load() == numbered(2)
    for path in (store.folder.parent, store.folder, *store.folder.iterdir()):
        assert stat.S_IMODE(path.stat().st_mode) == (0o700 if path.is_dir() else 0o600)


def test_a_second_user_of_the_folder_is_refused(store):
    with pytest.raises(UsageError, match="another whydrift is using"):
        Store(store.folder)


def test_any_flipped_bit_and_any_cut_is_noticed():
    data = checkpoints.encode(numbered(1))
    for at in range(len(data)):
        for damaged in (data[:at], data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]):
            with pytest.raises(checkpoints.Damaged):
                checkpoints.decode(damaged)


def test_a_damaged_checkpoint_is_kept_and_the_previous_one_used(store, caplog):
    (store.folder / "checkpoint").write_bytes(b"torn")
    assert store.load() == numbered(1)
    assert "damaged" in caplog.text
    store.save(numbered(3))
    assert [path.read_bytes() for path in store.folder.glob("*damaged*")] == [b"torn"]
    assert checkpoints.decode((store.folder / "checkpoint.previous").read_bytes()) == numbered(1)


def test_when_both_are_damaged_nothing_is_relearned_or_deleted(store):
    for path in store.folder.glob("checkpoint*"):
        path.write_bytes(b"torn")
    before = sorted(store.folder.iterdir())
    with pytest.raises(UsageError, match="every checkpoint"):
        store.load()
    assert sorted(store.folder.iterdir()) == before


def test_a_newer_format_is_refused_rather_than_passed_over(store, monkeypatch):
    with monkeypatch.context() as patch:
        form = checkpoints.CHECKPOINT
        patch.setattr(checkpoints, "CHECKPOINT", replace(form, upgrades=[*form.upgrades, dict]))
        store.save(numbered(3))
    before = {path: path.read_bytes() for path in store.folder.iterdir()}
    with pytest.raises(UsageError, match="Use the newer whydrift"):
        store.load()
    assert {path: path.read_bytes() for path in store.folder.iterdir()} == before


@pytest.mark.parametrize("renames", [0, 1])
def test_a_save_that_is_cut_short_leaves_the_last_checkpoint(store, monkeypatch, renames):
    allowed, rename = iter(range(renames)), os.replace
    monkeypatch.setattr(os, "replace", lambda *paths: (next(allowed), rename(*paths)))
    with pytest.raises(StopIteration):
        store.save(numbered(3))
    assert store.load() == numbered(2)
