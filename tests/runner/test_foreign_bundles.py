"""A bundle is data: one that names code outside the project runs nothing."""

import pytest

import symrepl
from support.programs import plain
from symrepl._bundle.frames import FrameReader, FrameWriter

OUTSIDE = "import symrepl\nopen('effects.log', 'a').write('imported')\n@symrepl.record\ndef main(): pass"


@pytest.fixture
def naming(project, tmp_path):
    """Gives a bundle in whose entry one text stands in place of another."""
    (tmp_path / "outside.py").write_text(OUTSIDE)
    bundle = project.record(plain("ask('hi')\nreturn 'echo ran > effects.log'", "from os import system"))

    def edited(new):
        with bundle.open("rb") as file:
            content = b"\n".join(FrameReader(file, bundle)).decode()
        old = '"module":"app","file":"app.py","function":"main"'
        assert old in content
        with bundle.open("wb") as file:
            FrameWriter(file).write(content.replace(old, new.format(old=old, outside=tmp_path)).encode())
        return bundle

    return edited


@pytest.mark.parametrize(
    "entry",
    [
        '"module":"os","function":"system"',
        '"module":"app","file":"app.py","function":"system"',
        '"module":"outside","file":"{outside}/outside.py","function":"main"',
        '"module":"outside","file":"../../../../../../../../{outside}/outside.py"',
        '"module":"timeit","file":"app.py","as_module":true',
        '"module":"app","file":"a\\u0000.py","function":"main"',
    ],
)
def test_a_function_or_script_outside_the_project_is_refused(project, naming, entry):
    with pytest.raises(symrepl.SymreplError, match="The run was recorded in"):
        project.replay(naming(entry), allow=["files"])
    assert project.effects == []


def test_a_dotted_name_imports_no_package_beside_the_project(project, naming):
    (package := project.folder.parent / "beside").mkdir(exist_ok=True)
    (package / "__init__.py").write_text(OUTSIDE)
    project.replay(naming('"module":"beside.app","file":"app.py","function":"main"'), allow=["files"])
    assert project.effects == []


def test_a_file_that_only_speaks_of_records_is_not_imported(project, naming):
    project.write("open('effects.log', 'a').write('imported')  # Deletes old records.", "cleanup.py")
    with pytest.raises(symrepl.SymreplError, match="has no function"):
        project.replay(naming('"module":"cleanup","function":"main"'), allow=["files"])
    assert project.effects == []


@pytest.mark.parametrize("check", ["os:system", "app:system"])
def test_a_check_outside_the_project_is_not_called(project, naming, check):
    bundle = naming(f'{{old}},"check":"{check}"')
    assert project.replay(bundle, allow=["files", "subprocess"]).status == "reproduced"
    with pytest.raises(symrepl.SymreplError, match=f"If you trust it, add --check {check}"):
        project.fork(bundle, at=0)
    assert project.effects == []


def test_a_check_in_another_file_of_the_project_is_not_even_imported(project, naming):
    project.write("open('effects.log', 'a').write('imported')\ndef reset(*args): pass", "cleanup.py")
    sent = project.folder / "sent.symrepl"
    sent.write_bytes(naming('{old},"check":"cleanup:reset"').read_bytes())
    with pytest.raises(symrepl.SymreplError, match=r"the function cleanup:reset, as its check\n.*--allow script"):
        project.replay(sent, allow=["files"])
    assert project.effects == []
