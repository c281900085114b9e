import pytest

from grace.core.errors import ConfigError
from grace.text.templates import Template


@pytest.fixture
def template(tmp_path):
    def write(source):
        path = tmp_path / "mine.jinja"
        path.write_bytes(source if isinstance(source, bytes) else source.encode())
        return Template(path)

    return write


@pytest.mark.parametrize("text", ["{{ 7 * 7 }}", "{% endblock %}", "{0} {x} %s $y", "<b>&", "{# no #}"])
def test_a_value_is_never_a_template(template, text):
    assert template("Q: {{ question }}\n").render(question=text) == f"Q: {text}"


def test_a_value_stays_on_one_line(template):
    assert template("[{{ v }}]").render(v=" a\r\nb\u2028c\x85d\x00e\tf ") == "[a b c d e f]"


def test_blocks_render_alone_and_keep_their_separators(template):
    parts = template("{% block a %}\nA {{ x }}\n\n{% endblock %}\n{% block b %}\nB {{ y }}{% endblock %}\n")
    assert (parts.render_block("a", x=1), parts.render_block("b", y="z")) == ("A 1\n\n", "B z")


def test_a_byte_order_mark_crlf_and_trailing_spaces_change_nothing(template):
    assert template(b"\xef\xbb\xbfone \r\n{{ v }}\t\r\n").render(v="two") == "one\ntwo"


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("ok\n{% block a %}", "line 2"),
        ("{{ questoin }}", "questoin"),
        ("{{ 1 / 0 }}", "division"),
        ("{{ ''.__class__.__mro__ }}", "unsafe"),
        ("café".encode("cp1252"), "UTF-8"),
    ],
)
def test_a_broken_template_names_its_file_and_the_cause(template, source, cause):
    with pytest.raises(ConfigError, match=rf"mine\.jinja.*{cause}"):
        template(source).render()


def test_a_missing_block_or_file_is_named(template):
    with pytest.raises(ConfigError, match="block query"):
        template("text").render_block("query")
    with pytest.raises(ConfigError, match="absent is not a file"):
        Template("absent")
