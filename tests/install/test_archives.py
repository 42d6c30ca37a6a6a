import contextlib
import io
import os
import tarfile
import tempfile
import zipfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from asyncengine.errors import InstallError
from asyncengine.install import archives
from tests.support.registry import tar_of, zip_of


def link(target):
    return tarfile.SYMTYPE, target


def unpack(folder, data, format="tgz", limit=1 << 20):
    (folder / "archive").write_bytes(data)
    try:
        archives.unpack(folder / "archive", format, folder / "out", limit)
    finally:
        assert sorted(os.listdir(folder)) == ["archive", "out"]
    return folder / "out"


def test_links_inside_the_archive_work(tmp_path):
    files = {"./a/b": "text", "c/soft": link("../a/b"), "hard": (tarfile.LNKTYPE, "a/b"), "d": link("a")}
    out = unpack(tmp_path, tar_of(files))
    assert [(out / name).read_text() for name in ("c/soft", "hard", "d/b")] == ["text"] * 3


@pytest.mark.parametrize(
    "entries",
    [
        [("../escaped", "x")],
        [("a/../../escaped", "x")],
        [("..\\escaped", "x")],
        [("a", link(".."))],
        [("a", link(".")), ("b", link("a/.."))],
        [("a/b", link("..")), ("a/b/c", link(".."))],
        [("a", link(".")), ("a/file", "x")],
        [("a", (tarfile.LNKTYPE, "../archive"))],
        [("a", (tarfile.FIFOTYPE, ""))],
        [("a/" * 200 + "b", "x")],
    ],
)
def test_ways_out_are_refused(tmp_path, entries):
    with pytest.raises(InstallError, match="Unsafe archive"):
        unpack(tmp_path, tar_of(entries))


def test_absolute_names_and_zip_links_are_refused(tmp_path_factory):
    outside = str(tmp_path_factory.mktemp("outside") / "file")
    buffer, entry = io.BytesIO(), zipfile.ZipInfo("link")
    entry.external_attr = 0o120777 << 16
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(entry, outside)
    for data in (buffer.getvalue(), zip_of({outside: "x"}), zip_of({"../escaped": "x"})):
        with pytest.raises(InstallError, match="Unsafe archive"):
            unpack(tmp_path_factory.mktemp("zip"), data, "zip")
    assert not os.path.exists(outside)


paths = st.lists(st.sampled_from(["a", "b", ".", ".."]), min_size=1, max_size=3).map("/".join)
names = st.lists(st.sampled_from("ab"), min_size=1, max_size=3).map("/".join)


@settings(max_examples=300)
@given(st.lists(st.tuples(names, st.just("x") | paths.map(link)), max_size=4))
def test_whatever_is_accepted_stays_inside(entries):
    with tempfile.TemporaryDirectory() as folder, contextlib.suppress(InstallError):
        out = unpack(Path(folder), tar_of(entries)).resolve()
        for parent, folders, files in os.walk(out):
            assert all(
                Path(os.path.realpath(f"{parent}/{each}")).is_relative_to(out) for each in folders + files
            )


@pytest.mark.parametrize(
    ("format", "make"),
    [
        ("zip", lambda: zip_of({"a": "0" * (2 << 20)})),
        ("tgz", lambda: tar_of({"a": "0" * (2 << 20)})),
        ("tgz", lambda: tar_of({"a": "0" * 600_000, "b": (tarfile.LNKTYPE, "a")})),
        ("tgz", lambda: tar_of({"a" * (2 << 20): ""})),
        ("zip", lambda: zip_of(dict.fromkeys(map(str, range(51)), ""))),
        ("zip", lambda: zip_of({"a/" * 60 + "b": ""})),
    ],
)
def test_expansion_is_bounded(tmp_path, monkeypatch, format, make):
    monkeypatch.setattr(archives, "MAX_ENTRIES", 50)
    with pytest.raises(InstallError, match="too large"):
        unpack(tmp_path, make(), format)


@pytest.mark.parametrize("format", archives.FORMATS)
def test_damage_is_named(tmp_path, format):
    with pytest.raises(InstallError, match="Damaged archive"):
        unpack(tmp_path, b"<html>Sign in</html>", format)


@pytest.mark.parametrize(
    "damage",
    [lambda data: data[:1024], lambda data: data[:1100], lambda data: data.replace(b"b.tf", b"c.tf")],
)
def test_a_tar_file_never_loses_its_later_files_unnoticed(tmp_path, damage):
    whole = tar_of({"a.tf": "a", "b.tf": "b"}, "")
    with pytest.raises(InstallError, match="Damaged archive"):
        unpack(tmp_path, damage(whole), "tar")
