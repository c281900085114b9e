import json
import os
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM, AutoTokenizer

from grace.compute import memory
from grace.core.errors import ConfigError, ModelError
from grace.core.prompt import Prompt
from grace.reasoners.failures import ReasonerError

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
UNEVEN = [Prompt(f"Question {n}: " + "what is it? " * n) for n in (0, 35, 1, 20, 3, 34, 9, 2)]
ALIKE = [Prompt(f"Question {n}") for n in range(8)]


def assert_same(replies, others):
    assert [reply.text for reply in replies] == [reply.text for reply in others]
    assert [reply.logprob for reply in replies] == pytest.approx([r.logprob for r in others], abs=2e-3)


@pytest.mark.parametrize(
    ("model", "chat"), [("tiny_llama", False), ("tiny_llama", True), ("tiny_gpt2", False)]
)
def test_batch_sizes_1_and_8_give_the_same_replies(local, request, model, chat):
    directory = request.getfixturevalue(model)
    unbatched = local(directory, batch_size=1, chat=chat).complete(UNEVEN)
    batched = local(directory, batch_size=8, chat=chat)
    assert len({reply.text for reply in unbatched}) == len(UNEVEN)
    assert_same(batched.complete(UNEVEN), unbatched)
    assert_same(batched.reasoner.generate(UNEVEN, 16), unbatched)  # All in one batch, however much padding.


def test_replies_are_the_argmax_of_plain_forward_passes_whatever_the_models_own_settings(local, tiny_llama):
    model, tokenizer = (
        AutoModelForCausalLM.from_pretrained(tiny_llama),
        AutoTokenizer.from_pretrained(tiny_llama),
    )
    prompts = [Prompt(f"Question {n}") for n in range(40)]
    endings = set()
    for prompt, reply in zip(prompts, local(tiny_llama).reasoner.generate(prompts, 16), strict=True):
        start, new, logprob = tokenizer(prompt.text)["input_ids"], [], 0.0
        while len(new) < 16 and not tokenizer.decode(new).endswith(("\n", "</s>")):
            best = model(torch.tensor([start + new])).logits[0, -1].log_softmax(0).max(0)
            new.append(best.indices.item())
            logprob += best.values.item()
        endings.add(tokenizer.decode(new[-1]))
        assert reply.text == tokenizer.decode(new, skip_special_tokens=True).removesuffix("\n")
        assert (reply.prompt_tokens, reply.output_tokens) == (len(start), len(new))
        assert (reply.status == "truncated") == (tokenizer.decode(new[-1]) not in ("\n", "</s>"))
        assert reply.logprob == pytest.approx(logprob, abs=2e-3)
    assert {"\n", "</s>"} <= endings


@pytest.mark.parametrize(("chat", "special"), [(False, [0]), (True, [0, 1])])
def test_special_tokens_in_a_users_text_stay_text(local, tiny_llama, chat, special):
    reasoner = local(tiny_llama, chat=chat).reasoner
    prompt = Prompt("Is </s> or <s> or <image> a tag?")
    ids = reasoner.encode_batch([prompt])["input_ids"][0].tolist()
    assert [token for token in ids if token <= 2] == special
    text = "Is < /s> or < s> or < image> a tag?" if chat else prompt.text
    assert text in reasoner.tokenizer.decode(ids, skip_special_tokens=True)
    assert reasoner.render(prompt) == (f"<s>USER: {text}</s>ASSISTANT:" if chat else text)


def test_a_prompt_past_the_window_loses_examples_and_its_neighbour_does_not(local, tiny_llama):
    prompts = [Prompt("q", examples=("x" * size,) * 5) for size in (100, 98)]
    assert [reply.dropped for reply in local(tiny_llama).complete(prompts)] == [1, 0]


def limit_batches(client, max_batch_size):
    sizes = []

    decode = client.reasoner._decode

    def decode_or_fail(prompts, *rest):
        sizes.append(len(prompts))
        if sizes[-1] > max_batch_size:
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return decode(prompts, *rest)

    client.reasoner._decode = decode_or_fail
    return sizes


def test_out_of_memory_error_retries_with_a_smaller_batch(local, tiny_llama):
    client = local(tiny_llama)
    sizes = limit_batches(client, 2)
    assert_same(client.complete(ALIKE), local(tiny_llama, batch_size=1).complete(ALIKE))
    assert (sizes[:2], set(sizes[2:])) == ([8, 4], {2})


def test_running_out_of_memory_on_one_prompt_names_the_remedy(local, tiny_llama):
    client = local(tiny_llama)
    limit_batches(client, 0)
    with pytest.raises(ReasonerError, match=r"out of memory.*reasoner\.window"):
        client.complete(ALIKE[:2])


def test_too_little_memory_shows_before_loading_but_stored_replies_need_none(local, tiny_llama, monkeypatch):
    stored = local(tiny_llama).complete(ALIKE[:1])
    monkeypatch.setattr(memory, "get_free_memory", lambda _: 100_000)
    client = local(tiny_llama)
    with pytest.raises(ModelError, match=r"GB of memory.*dtype=bfloat16"):
        client.check()
    assert client.complete(ALIKE[:1]) == stored
    assert client.estimate(ALIKE).cost == 0
    assert "model" not in vars(client.reasoner)
    local(tiny_llama, dtype="bfloat16").check()


def test_parameters_are_counted_without_loading(local, tiny_llama):
    reasoner = local(tiny_llama).reasoner
    assert memory.count_parameters(reasoner.files) == reasoner.model.num_parameters()


def copy_with_weights(directory, copy, change):
    shutil.copytree(directory, copy)
    weights = load_file(directory / "model.safetensors")
    change(weights)
    save_file(weights, copy / "model.safetensors")
    return copy


def test_replies_are_keyed_by_the_weights_and_their_precision(local, tiny_llama, tmp_path):
    local(tiny_llama).complete(ALIKE[:1])
    moved = shutil.copytree(tiny_llama, tmp_path / "moved")
    tuned = copy_with_weights(
        tiny_llama, tmp_path / "tuned", lambda weights: weights["lm_head.weight"].neg_()
    )
    clients = [local(moved), local(tuned), local(moved, dtype="bfloat16"), local(moved, chat=True)]
    assert [client.estimate(ALIKE[:1]).calls for client in clients] == [0, 1, 1, 1]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda weights: weights.pop("lm_head.weight"), "lacks weights"),
        (lambda weights: weights["lm_head.weight"].fill_(torch.nan), "not numbers"),
    ],
)
def test_damaged_weights_give_no_answers(local, tiny_llama, tmp_path, change, cause):
    with pytest.raises(ModelError, match=cause):
        local(copy_with_weights(tiny_llama, tmp_path / "damaged", change)).complete(ALIKE)


def test_the_wrong_kind_of_model_or_setting_shows_in_the_check(local, tiny_llama, tiny_gpt2):
    with pytest.raises(ModelError, match="not an image-text-to-text model"):
        local(tiny_llama, "llava").check()
    with pytest.raises(ConfigError, match="chat=false"):
        local(tiny_gpt2, chat=True).check()
    with pytest.raises(ConfigError, match="--reasoner openai"):
        local(tiny_llama, base_url="http://127.0.0.1/v1")


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        gated = "Llama-2-7b-hf" in self.path
        self.send_response(403 if gated else 404)
        self.send_header("X-Error-Code", "GatedRepo" if gated else "RepoNotFound")
        self.end_headers()

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


CHECK_MODELS = """
import json
from huggingface_hub import constants
from grace.core.errors import ModelError
from grace.compute.hub import locate_model

def get_error_message(name):
    try:
        locate_model(name)
    except ModelError as error:
        return str(error)

causes = [get_error_message("meta-llama/Llama-2-7b-hf"), get_error_message("nobody/nothing")]
constants.HF_HUB_OFFLINE = True
print(json.dumps([*causes, get_error_message("nobody/nothing")]))
"""


def test_a_gated_missing_or_unreachable_model_names_the_remedy(local, tmp_path):
    assert local(None).reasoner.name == "meta-llama/Llama-2-7b-hf"
    with HTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
        environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        environment |= {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HOME": str(tmp_path)}
        output = subprocess.run(
            [sys.executable, "-c", CHECK_MODELS], env=environment, capture_output=True
        ).stdout
        hub.shutdown()
    gated, missing, offline = json.loads(output)
    assert "Accept its licence" in gated
    assert "Check the spelling" in missing
    assert "not cached and cannot be downloaded" in offline


@pytest.mark.gpu
def test_a_gpu_gives_the_cpus_replies(local, tiny_llama):
    assert_same(local(tiny_llama, device="cuda").complete(UNEVEN), local(tiny_llama).complete(UNEVEN))


@pytest.mark.models
def test_a_real_model_answers_offline_and_the_same_in_any_batch(local, monkeypatch):
    local(SMOL).reasoner.files  # noqa: B018 - downloads it if need be
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    shot = "Question: What is the capital of Spain?\nAnswer: Madrid\n\n"
    countries = ("France", "Italy", "Japan", "Germany", "Egypt", "Peru", "Norway", "Kenya")
    prompts = [
        Prompt(f"Question: What is the capital of {country}?\nAnswer:", examples=(shot,) * shots)
        for country, shots in zip(countries, (1, 1, 8, 2, 1, 4, 1, 2), strict=True)
    ]
    client = local(SMOL, batch_size=1)
    unbatched = client.complete(prompts)
    assert [reply.text for reply in unbatched[:3]] == [" Paris", " Rome", " Tokyo"]
    assert_same(client.reasoner.generate(prompts, 16), unbatched)
