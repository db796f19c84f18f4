import dataclasses

import pytest

from symrepl._bundle.records import About, Entry


def test_a_frozen_class_behaves_as_a_frozen_dataclass():
    entry = Entry(module="app")
    assert {entry, Entry(module="app", file=None), dataclasses.replace(entry, file="app.py")} == {
        entry,
        Entry(module="app", file="app.py"),
    }
    assert repr(entry) == "Entry(module='app', file=None, function=None, as_module=False, check=None)"
    assert About().packages is not About().packages
    with pytest.raises(dataclasses.FrozenInstanceError):
        entry.module = "other"
