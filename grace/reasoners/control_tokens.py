"""Escapes control tokens such as `</s>` or `<image>` in user text, so that they are tokenized as text."""

import re
from typing import Any

# A server's tokenizer is unknown, so this matches the common forms: <|end|>, </s>, [INST], <<SYS>>.
COMMON_CONTROL_TOKENS = re.compile(r"<(?=[^\s<>]{1,60}>)|\[(?=/?[A-Z_]{3,20}\])")


def compile_control_tokens(tokenizer: Any) -> re.Pattern[str]:
    """Returns a pattern that matches the first character of each control token of `tokenizer`."""
    tokens = [
        re.escape(token.content)
        for token in tokenizer.added_tokens_decoder.values()
        if len(token.content.strip()) > 1 and (token.special or token.content[0] in "<[")
    ]
    return re.compile(f"(?={'|'.join(tokens) or '(?!)'}).")


def escape_control_tokens(text: str, pattern: re.Pattern[str]) -> str:
    """Returns `text` with a space after each match of `pattern`, so that `</s>` becomes `< /s>`."""
    return pattern.sub(r"\g<0> ", text)
