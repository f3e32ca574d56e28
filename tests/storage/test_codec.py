from dataclasses import dataclass, field

import msgspec
import pytest

from tests.streams import feed, monitor, parcels, restored
from whydrift.cluster.entries import PANE
from whydrift.engine.state import STATE
from whydrift.errors import UsageError
from whydrift.reference.model import changed_term
from whydrift.storage.codec import Form
from whydrift.windows.panes import Pane


@dataclass
class Inner:
    incident: str | None = None


@dataclass
class Outer:
    parts: dict[str, list[Inner]] = field(default_factory=dict)


def stored(inner, version=1):
    return b"whydrift thing %d\n" % version + msgspec.msgpack.encode({"parts": {"a": [inner]}})


@pytest.mark.parametrize(
    ("inner", "cause"),
    [({"episode": "x"}, "unknown field, Inner.episode"), ({}, "lacks the field Inner.incident")],
)
def test_a_field_that_was_renamed_or_added_with_no_upgrade_step_is_refused(inner, cause):
    with pytest.raises(UsageError, match=cause):
        Form("thing", Outer).read(stored(inner))


def test_only_the_steps_after_the_stored_format_are_taken():
    def rename(old, new):
        return lambda raw: {"parts": {"a": [{new: raw["parts"]["a"][0][old]}]}}

    form = Form("thing", Outer, [rename("first", "second"), rename("second", "incident")])
    for version, name in enumerate(["first", "second", "incident"], 1):
        assert form.read(stored({name: "x"}, version)) == Outer({"a": [Inner("x")]})


def test_a_state_or_a_pane_from_a_newer_release_is_refused_as_such():
    engine = monitor()
    feed(engine, parcels(300))
    for form, data in ((STATE, engine.dump()), (PANE, PANE.write(Pane()))):
        newer = data.replace(b" %d\n" % form.format, b" %d\n" % (form.format + 1), 1)
        with pytest.raises(UsageError, match="Use the newer whydrift"):
            form.read(newer)
    assert restored(engine.dump(), engine.settings).status().totals.tuples == 300


def test_a_term_that_the_stored_state_lacks_counts_as_unset():
    assert changed_term({}, {"model": "unset"}) is None
    assert changed_term({}, {"model": "score"}) == "model is score, but was unset"
