import re

from asyncengine.diagnostics import Diagnostic, SourceFile, SourceRange, warning
from asyncengine.views.diagnostics import diagnostic_to_json, render_diagnostic


def place(text, part, name="main.tf"):
    start = text.index(part)
    return SourceRange(SourceFile(name, text), start, start + len(part))


def test_the_range_is_marked_under_its_line():
    where = place('resource "a" "b" {\r\n\tsize = var.x + 1\r\n}\r\n', "var.x")
    diagnostic = Diagnostic("Unknown variable", "There is none.\nDeclare it.", where, address="a.b[0]")
    plain = render_diagnostic(diagnostic, color=False)
    assert plain.split("\n") == [
        "Error: Unknown variable",
        "",
        "  with a.b[0]",
        '  at main.tf:2, in resource "a" "b"',
        "  2 |     size = var.x + 1",
        "    |            ^^^^^",
        "",
        "There is none.",
        "Declare it.",
        "",
    ]
    colored = render_diagnostic(diagnostic, color=True)
    assert colored != plain
    assert re.sub(r"\x1b\[[\d;]+m", "", colored) == plain


def test_a_warning_without_a_place():
    assert render_diagnostic(warning("Careful"), color=False) == "Warning: Careful\n"
    assert diagnostic_to_json(warning("Careful")) == {
        "severity": "warning",
        "summary": "Careful",
        "detail": "",
    }


def test_json_counts_columns_in_characters_and_offsets_in_bytes():
    # The figures are those of `tofu validate -json` for this file.
    where = place('resource "terraform_data" "é" {\n  input = [\n "é", var.x]\n}\n', "var.x", "a.tf")
    result = diagnostic_to_json(Diagnostic("S", "D", where))
    assert result["range"] == {
        "filename": "a.tf",
        "start": {"line": 3, "column": 7, "byte": 52},
        "end": {"line": 3, "column": 12, "byte": 57},
    }
    assert result["snippet"] == {
        "context": 'resource "terraform_data" "é"',
        "code": ' "é", var.x]',
        "start_line": 3,
        "highlight_start_offset": 7,
        "highlight_end_offset": 12,
        "values": [],
    }


def test_every_range_of_a_file_renders():
    file = SourceFile("f.tf", "a {\r\n\n\tb = é\n}\n")
    for start in range(len(file.text) + 1):
        for end in range(start, len(file.text) + 1):
            diagnostic = Diagnostic("S", range=SourceRange(file, start, end))
            assert "^" in render_diagnostic(diagnostic, color=False)
            snippet = diagnostic_to_json(diagnostic)["snippet"]
            assert (
                snippet["highlight_start_offset"]
                <= snippet["highlight_end_offset"]
                <= len(snippet["code"].encode())
            )


def test_long_lines_and_long_ranges_are_cut():
    wide = Diagnostic("S", range=place("x" * 10**6 + "HERE" + "y" * 10**6, "HERE", "a.tf.json"))
    text = render_diagnostic(wide, color=False)
    assert len(text) < 500
    assert text.split("\n")[3].index("HERE") == text.split("\n")[4].index("^^^^")
    snippet = diagnostic_to_json(wide)["snippet"]
    assert snippet["code"][snippet["highlight_start_offset"] : snippet["highlight_end_offset"]] == "HERE"
    tall = "line\n" * 50
    assert "45 more lines" in render_diagnostic(Diagnostic("S", range=place(tall, tall)), color=False)


def test_control_characters_are_spelled_out_everywhere():
    odd = "\x1b[2J\r\x9b\u202e"
    text = render_diagnostic(Diagnostic(odd, odd, place(f"a = {odd}", "a", odd), address=odd), color=False)
    assert text.replace("\n", "").isprintable()
    assert text.count(r"\u001b[2J\r\u009b\u202e") == 5


def test_a_place_between_blocks_has_no_context():
    for text in ("locals {\n}\nstray = 1\n", "locals {}\nstray = 1\n"):
        assert diagnostic_to_json(Diagnostic("S", range=place(text, "stray")))["snippet"]["context"] is None
