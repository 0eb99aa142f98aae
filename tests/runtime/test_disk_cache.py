"""The disk cache of modules, programs and machine code."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import netpoly
from example_networks import create_abc_network, run_python
from netpoly_runtime.utils import disk_cache

PRINT_POSTERIOR = "print(round(model.query({'C': 'c1'})['A']['a0'] * 59, 9))"


@pytest.fixture
def private_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("NETPOLY_CACHE", str(tmp_path / "cache"))
    return disk_cache.get_cache_directory()


def test_modules_move_between_names_and_processors(tmp_path, private_cache):
    netpoly.compile(create_abc_network(), tmp_path / "m.py")
    shutil.copy(tmp_path / "m.py", tmp_path / "other.py")
    for _ in range(2):
        assert (
            run_python(
                f"import netpoly; model = netpoly.load('m.py').warm(); {PRINT_POSTERIOR}", cwd=tmp_path
            )
            == "3.0"
        )
    moved = shutil.copytree(private_cache, tmp_path / "moved" / private_cache.name, copy_function=shutil.copy)
    generic = os.environ | {"NUMBA_CPU_NAME": "generic", "NETPOLY_CACHE": str(moved.parent)}
    assert (
        run_python(f"from other import model; model.warm(); {PRINT_POSTERIOR}", cwd=tmp_path, env=generic)
        == "3.0"
    )
    assert len(list(moved.iterdir())) > len(list(private_cache.iterdir()))


def test_queries_work_when_the_cache_directory_cannot_be_created(tmp_path):
    (tmp_path / "file").touch()
    netpoly.write(create_abc_network(), tmp_path / "w.toml")
    script = f"import netpoly; model = netpoly.compile('w.toml')\nfor _ in range(20): {PRINT_POSTERIOR}"
    blocked = os.environ | {"NETPOLY_CACHE": str(tmp_path / "file" / "cache")}
    assert set(run_python(script, cwd=tmp_path, env=blocked).split()) == {"3.0"}


def test_concurrent_processes_share_the_cache_and_the_output_path(tmp_path, private_cache):
    netpoly.write(create_abc_network(), tmp_path / "w.toml")
    script = (
        f"import netpoly; model = netpoly.compile('w.toml', 'm.py')\nfor _ in range(20): {PRINT_POSTERIOR}"
    )
    processes = [
        subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path, stdout=subprocess.PIPE, text=True)
        for _ in range(4)
    ]
    outputs = [process.communicate()[0] for process in processes] + [run_python(script, cwd=tmp_path)]
    assert [output.split() for output in outputs] == [["3.0"] * 20] * 5
    assert not list(tmp_path.rglob("*.partial"))


def test_a_cache_hit_skips_the_compiler_and_is_keyed_by_content(tmp_path, private_cache):
    script = (
        "import sys, netpoly; print(netpoly.compile('w.toml').query()['A']['a0'], 'sympy' in sys.modules)"
    )
    netpoly.write(create_abc_network(a=(0.25, 0.75)), tmp_path / "w.toml")
    assert [run_python(script, cwd=tmp_path) for _ in range(2)] == ["0.25 True", "0.25 False"]
    netpoly.write(create_abc_network(a=(0.75, 0.25)), tmp_path / "w.toml")
    assert run_python(script, cwd=tmp_path) == "0.75 True"


def test_a_corrupt_cache_entry_is_ignored(private_cache):
    netpoly.compile(create_abc_network())
    (entry,) = (path for path in private_cache.iterdir() if b"0.3 *" in path.read_bytes())
    module = entry.read_bytes()
    for path in private_cache.iterdir():
        path.unlink()
    entry.touch(0o600)
    entry.write_bytes(module.replace(b"0.3 *", b"0.6 *"))
    assert netpoly.compile(create_abc_network()).query()["A"]["a0"] == pytest.approx(0.3)
    for corrupt in (
        lambda content: content[: len(content) // 2],
        lambda content: b"",
        lambda content: module,
    ):
        assert netpoly.compile(create_abc_network()).mpe().states["A"] == "a1"
        for path in private_cache.iterdir():
            path.write_bytes(corrupt(path.read_bytes()))
        assert netpoly.compile(create_abc_network()).query()["A"]["a0"] == pytest.approx(0.3)


def test_the_cache_evicts_the_least_recently_used_entry(private_cache, monkeypatch):
    monkeypatch.setattr(disk_cache, "MAX_BYTES", 250)
    for age, key in enumerate("ab"):
        disk_cache.store_entry(key, bytes(100))
        os.utime(next(private_cache.glob(f"{key}.*")), (age, age))
    disk_cache.load_entry("a")
    disk_cache.store_entry("c", bytes(100))
    assert [disk_cache.load_entry(key) is not None for key in "abc"] == [True, False, True]


def test_small_entries_seldom_scan_the_cache_and_large_ones_always(private_cache, monkeypatch):
    scans = []
    monkeypatch.setattr(disk_cache, "_evict_entries", scans.append)
    for index in range(200):
        disk_cache.store_entry(disk_cache.compute_key(index), b"small")
    assert len(scans) <= 1
    scans.clear()
    disk_cache.store_entry("large", bytes(disk_cache.MAX_BYTES // 64))
    assert len(scans) == 1


@pytest.mark.skipif(os.name != "posix", reason="needs file modes")
def test_a_cache_that_others_can_write_is_not_used(private_cache):
    disk_cache.store_entry("key", b"code")
    assert private_cache.stat().st_mode & 0o777 == 0o700
    private_cache.chmod(0o777)
    assert disk_cache.load_entry("key") is None


@pytest.mark.skipif(os.name != "posix", reason="needs file modes")
def test_only_the_users_own_private_entries_are_read(private_cache, monkeypatch):
    disk_cache.store_entry("key", b"code")
    (entry,) = private_cache.iterdir()
    assert (entry.stat().st_mode & 0o777, disk_cache.load_entry("key")) == (0o600, b"code")
    with monkeypatch.context() as patch:
        patch.setattr(os, "geteuid", lambda: entry.stat().st_uid + 1)
        assert disk_cache.get_cache_directory() is None
        # As if another user replaced the directory after it was checked.
        patch.setattr(disk_cache, "get_cache_directory", lambda: private_cache)
        assert disk_cache.load_entry("key") is None
    private_cache.symlink_to(private_cache.rename(private_cache.with_name("elsewhere")))
    assert disk_cache.load_entry("key") is None


def test_a_read_only_cache_changes_no_result(private_cache, monkeypatch):
    netpoly.compile(create_abc_network())

    def raise_read_only(*_, **__):
        raise OSError(30, "Read-only file system")

    for owner, name in ((Path, "touch"), (Path, "unlink"), (os, "utime")):
        monkeypatch.setattr(owner, name, raise_read_only)
    for a0 in (0.3, 0.6):
        assert netpoly.compile(create_abc_network(a=(a0, 1 - a0))).query()["A"]["a0"] == pytest.approx(a0)


def test_a_user_without_a_home_gets_no_cache(tmp_path, monkeypatch):
    def raise_unknown_user(uid):
        raise KeyError(uid)

    monkeypatch.setattr(pytest.importorskip("pwd"), "getpwuid", raise_unknown_user)
    for name in ("NETPOLY_CACHE", "HOME", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.chdir(tmp_path)
    assert netpoly.compile(create_abc_network()).query()["A"]["a0"] == pytest.approx(0.3)
    assert not list(tmp_path.iterdir())
