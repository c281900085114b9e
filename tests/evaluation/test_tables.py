import csv
import io

import pytest

from grace.core.errors import ConfigError
from grace.evaluation.tables import Table

FIGURE = {"value": -1.5, "interval": [-3, 0.25]}
TABLE = Table("T", ["Run", "Change", "N"], [["a", FIGURE, 1200], ["b", None, 0.5]], ["Note."])


def test_table_renders_as_markdown():
    assert TABLE.render("markdown").splitlines() == [
        "**T**",
        "",
        "| Run | Change              | N     |",
        "| --- | ------------------- | ----- |",
        "| a   | -1.50 [-3.00, 0.25] | 1,200 |",
        "| b   | –                   | 0.50  |",
        "",
        "Note.",
    ]


def test_csv_keeps_numbers_as_numbers():
    assert list(csv.reader(io.StringIO(TABLE.render("csv")))) == [
        ["Run", "Change", "Change low", "Change high", "N"],
        ["a", "-1.5", "-3", "0.25", "1200"],
        ["b", "", "", "", "0.5"],
    ]


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1+1", "@SUM(A1)", "\t=1", "\r=1", ' =A1,"x"'])
def test_csv_holds_no_formula(text):
    rows = list(csv.reader(io.StringIO(Table("T", [text], [[text]]).render("csv"), newline="")))
    assert rows == [[f"'{text}"]] * 2


def test_markdown_and_latex_escape_every_text():
    text = "a|b\n<i>_x_ L_R & 5% \\input{$}"
    table = Table(text, [text], [[text]], [text])
    assert table.render("markdown").count(r"a\|b \<i\>\_x\_ L_R \& 5% \\input{\$}") == 4
    escaped = r"a\textbar{}b \textless{}i\textgreater{}\_x\_ L\_R \& 5\% \textbackslash{}input\{\$\}"
    assert table.render("latex").count(escaped) == 4


def test_table_renders_latex_rows():
    lines = Table("Δ", ["[x]", "y"], [["λ", 1.0]]).render("latex").splitlines()
    assert r"\begin{tabular}{ll}" in lines
    assert r"{[}x{]}   & y    \\" in lines
    assert r"$\lambda$ & 1.00 \\" in lines


def test_unknown_table_format_is_rejected():
    with pytest.raises(ConfigError, match="latex"):
        TABLE.render("html")
