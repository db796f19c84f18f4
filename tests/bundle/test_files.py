import resource
import subprocess

import pytest

from symrepl import SymreplError
from symrepl._base.files import make_private, replacing, write_whole


def test_a_file_keeps_its_mode_and_a_link_its_target(tmp_path):
    (page := tmp_path / "page.sh").write_text("old")
    page.chmod(0o751)
    (link := tmp_path / "link.sh").symlink_to(page)
    write_whole(link, "new\r\n")
    assert link.is_symlink()
    assert (page.read_bytes(), page.stat().st_mode & 0o777) == (b"new\r\n", 0o751)


def test_a_write_that_is_cut_short_leaves_the_file_as_it_was(tmp_path):
    (page := tmp_path / "page.md").write_text("old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        with pytest.raises(SymreplError, match=r"Cannot write .*page\.md: File too large"):
            write_whole(page, "new" * 100)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    with pytest.raises(KeyboardInterrupt), replacing(page):
        raise KeyboardInterrupt
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("page.md", "old")]


@pytest.mark.parametrize("store", [".symrepl/bundles", "data/runs", "old", "mixed"])
def test_git_stages_the_users_files_and_no_bundle(tmp_path, monkeypatch, store):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SYMREPL_DIR", store)
    for name in ("old", "mixed"):
        (tmp_path / name).mkdir()
    (tmp_path / "mixed/notes.md").touch()
    make_private(tmp_path / store / "unfinished")
    (tmp_path / store / "unfinished/a.trials").touch()
    for folder in (tmp_path / store / "forks", tmp_path / store, tmp_path / "results"):
        make_private(folder)
        (folder / "run.symrepl").touch()
    (tmp_path / "data").mkdir(exist_ok=True)
    (tmp_path / "data/users.csv").touch()
    subprocess.run("git init -q && git add -A", shell=True, check=True)
    staged = subprocess.run(["git", "ls-files"], capture_output=True, text=True, check=True).stdout.split()
    assert set(staged) - {"mixed/.gitignore"} == {"data/users.csv", "mixed/notes.md"}


@pytest.mark.parametrize("store", [".symrepl", "runs"])
@pytest.mark.parametrize("rules", ["", "*.log", "\ufeff*.log\r\n", "*.log\n!kept.symrepl\n"])
def test_a_store_with_its_own_ignore_file_is_ignored_and_those_rules_hold(tmp_path, monkeypatch, store, rules):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SYMREPL_DIR", store)
    (folder := tmp_path / store).mkdir()
    (folder / ".gitignore").write_bytes(rules.encode())
    for each in (folder, folder / "forks", folder / "runs/batch", folder):
        make_private(each)
        (each / "run.symrepl").touch()
    for name in ("kept.symrepl", "a.log") if rules else ():
        (folder / name).touch()
    subprocess.run("git init -q && git add -A", shell=True, check=True)
    staged = subprocess.run(["git", "ls-files"], capture_output=True, text=True, check=True).stdout.split()
    assert set(staged) - {f"{store}/.gitignore"} == ({f"{store}/kept.symrepl"} if "!" in rules else set())
    assert (folder / ".gitignore").read_text().count("Written by symrepl") == 1
