import pytest

from asyncengine.config.manifest import ManifestEntry, manifest_path, read_manifest, write_manifest
from asyncengine.config.versions import Constraint, Version
from asyncengine.errors import InstallError


def test_order():
    texts = ["0.9.0", "1.0.0-2", "1.0.0-a", "1.0.0-a.2", "1.0.0-a.10", "1.0.0-b", "1.0.0", "1.2.0", "1.10.0"]
    assert [str(each) for each in sorted(map(Version.parse, reversed(texts)))] == texts
    assert Version.parse("v1.2+build") == Version.parse("1.2.0")


@pytest.mark.parametrize(
    ("constraint", "allowed", "refused"),
    [
        ("~> 1.2", "1.2.0 1.9.9", "1.1.9 2.0.0"),
        ("~>1.2.3", "1.2.3 1.2.9", "1.2.2 1.3.0"),
        ("~> 1", "1.0.0 1.9.0", "2.0.0"),
        (">= 1, < 2, != 1.5", "1.0.0 1.5.1", "1.5.0 2.0.0 1.6.0-rc1"),
        ("> 1.0.0, <= 1.1", "1.1.0", "1.0.0 1.1.1"),
        ("2.0.0-rc1, >= 1", "2.0.0-rc1", "2.0.0 2.0.0-rc2"),
        ("", "0.0.1", "1.0.0-rc1"),
    ],
)
def test_constraints(constraint, allowed, refused):
    versions = f"{allowed} {refused}".split()
    assert [
        each for each in versions if Constraint.parse(constraint).allows(Version.parse(each))
    ] == allowed.split()


@pytest.mark.parametrize("text", ["latest", ">= 1,", "=> 1", "1 2", "^1.0", "1.x", "9" * 5000])
def test_bad_constraints(text):
    with pytest.raises(ValueError, match="constraint"):
        Constraint.parse(text)


def test_joined_constraints_have_one_written_form():
    assert str(Constraint.parse("<4, ~>3.1") & Constraint.parse(">=2, < 4.0")) == ">= 2.0.0, ~> 3.1, < 4.0.0"


def test_the_manifest(tmp_path):
    assert read_manifest(tmp_path) == {}
    entries = [ManifestEntry("", "", None, "."), ManifestEntry("a.b", "x/y/z", "1.0.0", "é/b")]
    write_manifest(tmp_path, entries)
    assert list(read_manifest(tmp_path).values()) == entries
    for text in ("{", "[]", '{"Modules": [{"Key": 1, "Source": "", "Dir": ""}]}'):
        manifest_path(tmp_path).write_text(text)
        with pytest.raises(InstallError, match="init"):
            read_manifest(tmp_path)
