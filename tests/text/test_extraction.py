import pytest

from grace.text.extraction import extract_answer, is_bare_answer


@pytest.mark.parametrize(
    "reply",
    [
        "A cow.\n</think>\n\nmilk",
        "[THINK]Answer: beef[/THINK]milk",
        "<|channel|>analysis<|message|>A cow.<|end|><|channel|>final<|message|>milk<|return|>",
        "<think>Is it \\boxed{beef}?</think><answer> Milk is wrong.\nAnswer: milk </answer>",
        "So we get $\\boxed{\\text{milk}}$.",
        '```json\n{"reason": "A cow.", "answer": "milk"}\n```',
        "```\nmilk\n```",
        "Answer: beef\nWait.\n**Final Answer:** milk",
        "The animal is a cow. The answer is milk.",
        "Here is my answer:\n\nmilk",
        "Cows give **milk** to people.",
        "milk\nThe answer is based on the context.",
        "milk\n\nContext: a dog\nQuestion: What?\nAnswer: bone",
        "Question: What?\nAnswer: milk",
        "Assistant: milk<end_of_utterance>",
    ],
)
def test_wrappers_are_removed(reply):
    assert extract_answer(reply) == "milk"


@pytest.mark.parametrize(
    "reply", ["<think>A cow", "Thinking Process:\n1. A cow", "<answer></answer>", "Answer:"]
)
def test_a_reply_without_an_answer_is_blank(reply):
    assert extract_answer(reply) == ""


@pytest.mark.parametrize("answer", ["the answer is 42", "\\boxed{x}", "<think>", "Question: why"])
def test_a_pool_answer_is_not_shortened(answer):
    assert extract_answer(f" {answer}\n", answer.__eq__) == answer


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (" Milk.", True),
        ("Answer: milk\nCows give it.", True),
        ("A cow.\nAnswer: milk", False),
        ("Milk. The animal is a cow.", False),
    ],
)
def test_only_a_short_wrapper_keeps_the_log_probability(reply, expected):
    assert is_bare_answer(reply) == expected


@pytest.mark.parametrize(
    ("reply", "known", "expected"),
    [
        ("Sure! The color is red.", [], "The color is red"),
        ("Sure!\nred", [], "red"),
        ("Okay.\n\nAnswer is: red", [], "red"),
        ("OK, of course! Red.", [], "Red"),
        ("Certainly\nred", [], "red"),
        ("Sure!\n", [], "Sure"),
        ("OK sign", [], "OK sign"),
        ("OK. The part has no scratch.", ["OK"], "OK"),
        ("ok, minor wear\nIt is usable.", ["ok, minor wear"], "ok, minor wear"),
    ],
)
def test_a_chat_preamble_is_removed_unless_it_is_the_answer(reply, known, expected):
    assert extract_answer(reply, known.__contains__) == expected
