"""A framework whose methods have kept their names, and changed."""

import asyncio
import inspect

import pytest

import symrepl
from symrepl_adapters.patching import wrap


def before(original, _, args, kwargs):
    return original(kwargs["event"])


def after(original, _, args, kwargs):
    return original(*args, **kwargs).content


async def abefore(original, _, args, kwargs):
    return await original(kwargs["event"])


async def aafter(original, _, args, kwargs):
    return (await original(*args, **kwargs)).content


def till(wrapper, paid):
    class Till:
        def pay(self, call):
            paid.append(call)
            return {"A-1": "receipt"}[call]

        async def apay(self, call):
            return self.pay(call)

    is_async = inspect.iscoroutinefunction(wrapper)
    wrap(Till, "apay" if is_async else "pay", wrapper)
    return lambda call: asyncio.run(Till().apay(call=call)) if is_async else Till().pay(call=call)


def is_noted(project):
    return any("does not fit" in note for note in symrepl.load(project.bundles[0]).notes)


@pytest.mark.parametrize("wrapper", [before, after, abefore, aafter])
def test_a_wrapper_that_no_longer_fits_costs_a_note_and_the_method_runs_once(project, wrapper):
    pay = till(wrapper, paid := [])
    with pytest.warns(symrepl.RecordingWarning, match=r"does not fit this version's Till.a?pay"):
        assert symrepl.record(lambda: pay("A-1"))() == "receipt"
    assert (paid, is_noted(project)) == (["A-1"], True)


@pytest.mark.parametrize("wrapper", [after, aafter])
def test_the_methods_own_error_reaches_the_program_and_it_is_not_tried_again(project, wrapper):
    pay = till(wrapper, paid := [])
    with pytest.raises(KeyError, match="B-2"):
        symrepl.record(lambda: pay("B-2"))()
    assert (paid, is_noted(project)) == (["B-2"], False)


@pytest.mark.filterwarnings("ignore::symrepl.RecordingWarning")
@pytest.mark.parametrize("wrapper", [before, abefore])
def test_a_replay_does_not_run_a_method_that_its_wrapper_could_not_freeze(project, wrapper):
    pay = till(wrapper, paid := [])
    main = symrepl.record(lambda: pay("A-1"))
    main()
    divergence = symrepl.replay(project.bundles[0], fn=main).divergence
    assert ("KeyError: 'event'" in divergence.reason + divergence.diff, paid) == (True, ["A-1"])
