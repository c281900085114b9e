import pytest
import torch

from grace.reasoners.decoding.replies import ReplyCollector
from tests.reasoners.conftest import byte_tokenizer


@pytest.mark.parametrize(
    ("chat", "generated", "text", "status"),
    [
        (False, " The animal is a cow.\nAnswer: milk</s>", " The animal is a cow.", "ok"),
        (False, "\nQuestion:", "", "empty"),
        (False, " Staff only beyond th", " Staff only beyond th", "truncated"),
        (True, " Milk.</s>", "Milk.", "ok"),
        (True, "\nmilk\n\nContext: A cow", "milk", "ok"),
        (True, "Hot dog.\nIt is", "Hot dog.", "ok"),
        (True, "milk<image></s>", "milk", "ok"),
        (True, "The animal is a cow.\nAnswer: milk</s>", "The animal is a cow.\nAnswer: milk", "ok"),
        (True, "Answer:\nmilk</s>", "Answer:\nmilk", "ok"),
        (True, "<think>\nA cow.\n</think>\nmilk</s>", "<think>\nA cow.\n</think>\nmilk", "ok"),
        (True, "Thinking Process:\n\n1. The", "Thinking Process:\n\n1. The", "truncated"),
    ],
)
def test_reply_ends_after_its_answer(chat, generated, text, status):
    tokenizer = byte_tokenizer()
    collector = ReplyCollector(tokenizer, 1, [tokenizer.eos_token_id], chat=chat)
    for token in tokenizer(generated, add_special_tokens=False).input_ids:
        collector(torch.tensor([[token]]), None)
    (reply,) = collector.build_replies(torch.zeros(1, 100), [0], [None])
    assert (reply.text, reply.status) == (text, status)
