import os

import pytest

from asyncengine.language.functions.function import FunctionError
from tests.support.functions import call


def test_paths_start_at_the_workspace_even_if_its_name_looks_like_a_pattern(tmp_path):
    directory = tmp_path / "[a]{b}"
    directory.mkdir()
    (directory / "note.txt").write_text("here")
    assert call("file", "note.txt", directory=directory) == "here"
    assert call("fileset", ".", "*.txt", directory=directory) == ["note.txt"]
    assert call("abspath", "x/../note.txt", directory=directory) == str(directory / "note.txt")


def test_a_tilde_is_the_home_of_the_context_and_not_of_the_process(tmp_path):
    (tmp_path / "key.pub").write_text("key")
    assert call("file", "~/key.pub", home=str(tmp_path)) == "key"
    with pytest.raises(FunctionError, match="HOME is not set"):
        call("pathexpand", "~")


@pytest.mark.parametrize("name", ["file", "filemd5", "fileexists"])
def test_a_pipe_is_refused_rather_than_waited_for(name, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(FunctionError, match="not a file"):
        call(name, "pipe", directory=tmp_path)


def test_fileset_follows_links_but_not_round_a_loop(tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "real/a").touch()
    (tmp_path / "real/loop").symlink_to(tmp_path)
    (tmp_path / "link").symlink_to("real")
    assert call("fileset", tmp_path.as_posix(), "**") == ["link/a", "real/a"]


def test_a_template_error_names_its_file_and_line(tmp_path):
    (tmp_path / "motd.tftpl").write_bytes(b"\xef\xbb\xbfone\r\n${a.b}\r\n")
    with pytest.raises(FunctionError, match=r"motd\.tftpl:2"):
        call("templatefile", "motd.tftpl", {"a": 1}, directory=tmp_path)
    assert call("templatefile", "motd.tftpl", {"a": {"b": 2}}, directory=tmp_path) == "one\r\n2\r\n"
