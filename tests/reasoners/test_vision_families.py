"""Vision-language families with tiny random weights, against plain transformers."""

import numpy as np
import pytest
import torch
import transformers
from PIL import Image

from grace.core.prompt import Prompt
from grace.reasoners.backends import vision
from grace.reasoners.base import list_reply_variants
from grace.reasoners.kv_reuse.llama import Llama
from tests.reasoners.conftest import SMALL, VISION_CHAT, byte_tokenizer
from tests.reasoners.test_candidates import compute_teacher_forced_logprob, no_pruning  # noqa: F401

TEXT = SMALL | {
    "vocab_size": 310,
    "num_key_value_heads": 2,
    "head_dim": 8,
    "bos_token_id": 0,
    "eos_token_id": 1,
}
TOWER = SMALL | {"image_size": 16, "patch_size": 4}
SIZE = {"height": 16, "width": 16}


def build_tokenizer(**special_tokens):
    """The new tokens get the IDs from 259."""
    tokenizer = byte_tokenizer()
    tokenizer.add_tokens(list(special_tokens.values()), special_tokens=True)
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer.backend_tokenizer,
        bos_token="<s>",
        eos_token="</s>",
        extra_special_tokens={"image_token": "<image>"} | special_tokens,
    )


def build_smolvlm():
    tokenizer = build_tokenizer(boundary="<fake_token_around_image>", whole="<global-img>")
    images = transformers.Idefics3ImageProcessor(
        size={"longest_edge": 32}, max_image_size={"longest_edge": 16}
    )
    config = transformers.Idefics3Config(
        text_config=TEXT | {"model_type": "llama"}, vision_config=TOWER, image_token_id=2
    )
    return config, transformers.Idefics3Processor(images, tokenizer, image_seq_len=4)


def build_qwen(config_class=transformers.Qwen3VLConfig, text=None, tower=None):
    rope = {"rope_type": "default", "rope_theta": 100, "mrope_section": [2, 1, 1], "partial_rotary_factor": 1}
    sizes = {"depth": 2, "hidden_size": 32, "intermediate_size": 32, "num_heads": 2, "out_hidden_size": 32}
    config = config_class(
        text_config=TEXT | {"rope_parameters": rope} | (text or {}),
        vision_config=sizes
        | {"patch_size": 4}
        | ({"deepstack_visual_indexes": [0, 1]} if tower is None else tower),
        image_token_id=2,
        video_token_id=259,
    )
    images = transformers.Qwen2VLImageProcessor(
        patch_size=4, size={"shortest_edge": 64, "longest_edge": 4096}
    )
    tokenizer = build_tokenizer(video_token="<video>")
    return config, transformers.Qwen3VLProcessor(images, tokenizer, transformers.Qwen3VLVideoProcessor())


def build_recurrent_qwen():
    text = {f"linear_{name}_head_dim": 8 for name in ("key", "value")}
    text |= {f"linear_num_{name}_heads": 2 for name in ("key", "value")}
    return build_qwen(
        transformers.Qwen3_5Config, text | {"layer_types": ["linear_attention", "full_attention"]}, {}
    )


def build_gemma():
    config = transformers.Gemma3Config(
        text_config=TEXT | {"sliding_window": 6, "layer_types": ["sliding_attention", "full_attention"]},
        vision_config=TOWER,
        mm_tokens_per_image=4,
        boi_token_index=2,
        image_token_index=259,
        eoi_token_index=260,
    )
    tokenizer = build_tokenizer(image_token="<soft>", eoi_token="</image>", boi_token="<image>")
    return config, transformers.Gemma3Processor(
        transformers.Gemma3ImageProcessor(size=SIZE), tokenizer, None, 4
    )


def build_internvl():
    config = transformers.InternVLConfig(
        text_config=TEXT | {"model_type": "qwen2"}, vision_config=TOWER, image_token_id=2, image_seq_length=4
    )
    tokenizer = build_tokenizer(
        start_image_token="<img>",
        end_image_token="</img>",
        video_token="<video>",
        context_image_token="<image>",
    )
    images = transformers.GotOcr2ImageProcessor(size=SIZE, max_patches=4)
    return config, transformers.InternVLProcessor(images, tokenizer, transformers.InternVLVideoProcessor(), 4)


def save_model(build, directory):
    config, processor = build()
    torch.manual_seed(0)
    model = transformers.AutoModelForImageTextToText.from_config(config)
    for weight in model.parameters():
        weight.data += 0.2 * torch.randn_like(weight)
    model.save_pretrained(directory)
    processor.chat_template = VISION_CHAT
    processor.save_pretrained(directory)
    return model.eval()


@pytest.fixture
def prompts(tmp_path):
    """Two photos of different shapes, one of them with two questions, and a prompt without a photo."""
    wide, tall = tmp_path / "wide.png", tmp_path / "tall.png"
    for path, shape in ((wide, (24, 48, 3)), (tall, (40, 16, 3))):
        Image.fromarray(np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)).save(path)
    pairs = (("What?", wide), ("What is it?", wide), ("No photo?", None), ("What?", tall))
    return [Prompt(text, image=path, candidates=("cat", "car", "7")) for text, path in pairs]


@pytest.mark.usefixtures("no_pruning")
@pytest.mark.parametrize(
    ("build", "split_photos"),
    [(build_smolvlm, True)]
    + [
        (build, False)
        for build in (build_smolvlm, build_qwen, build_recurrent_qwen, build_gemma, build_internvl)
    ],
)
def test_replies_and_likelihoods_match_plain_transformers(local, tmp_path, prompts, build, split_photos):
    model = save_model(build, tmp_path / "model")
    reasoner = local(tmp_path / "model", "vlm", split_photos=split_photos).reasoner
    assert reasoner.uses_llama == (build is build_smolvlm)
    for prompt, reply in zip(prompts, reasoner.generate_and_score(prompts, 8), strict=True):
        inputs = reasoner.preprocess_batch([prompt])
        output = model.generate(
            **inputs, generation_config=reasoner.model.generation_config, max_new_tokens=8
        )
        length = inputs.input_ids.shape[1]
        logprob = sum(step.log_softmax(-1).max().item() for step in output.logits[: reply.output_tokens])
        tokens = output.sequences[0, length:][: reply.output_tokens]
        assert reply.text.strip() == reasoner.tokenizer.decode(tokens, skip_special_tokens=True).strip()
        assert reply.logprob == pytest.approx(logprob, abs=2e-3)
        assert reply.prompt_tokens == length <= reasoner.count_tokens(prompt) <= length + 2
        for candidate, likelihood in zip(prompt.candidates, reply.likelihoods, strict=True):
            variants = set(list_reply_variants(candidate, chat=True))
            expected = [compute_teacher_forced_logprob(model, reasoner, prompt, " " + v) for v in variants]
            assert likelihood == pytest.approx(np.logaddexp.reduce(expected), abs=2e-3)


def record_calls(monkeypatch, owner, name):
    calls, function = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args, **kwargs: calls.append(args) or function(*args, **kwargs))
    return calls


@pytest.mark.parametrize("build", [build_smolvlm, build_qwen])
def test_the_tower_runs_once_for_each_photo_content_and_dtype(local, tmp_path, prompts, monkeypatch, build):
    save_model(build, directory := tmp_path / "model")
    calls = record_calls(monkeypatch, vision, "compute_image_features")
    replies = local(directory, "vlm").reasoner.generate(prompts, 2)
    assert local(directory, "vlm").reasoner.generate(prompts, 2) == replies
    assert len(calls) == 2
    Image.new("RGB", (20, 20), "red").save(prompts[0].image)
    local(directory, "vlm").reasoner.generate(prompts, 2)
    assert len(calls) == 3
    local(directory, "vlm", dtype="bfloat16").reasoner.generate(prompts, 2)
    assert len(calls) == 5


@pytest.mark.parametrize(("build", "decode_count"), [(build_smolvlm, 0), (build_qwen, 2)])
def test_counting_tokens_decodes_a_photo_at_most_once(
    local, tmp_path, prompts, monkeypatch, build, decode_count
):
    save_model(build, directory := tmp_path / "model")
    calls = record_calls(monkeypatch, vision, "open_photo")
    for _ in range(2):
        client = local(directory, "vlm")
        client.estimate(prompts)
        assert "model" not in vars(client.reasoner)
    assert len(calls) == decode_count


def test_questions_about_one_photo_share_its_keys_and_values(local, tmp_path, prompts, monkeypatch):
    save_model(build_smolvlm, directory := tmp_path / "model")
    reasoner = local(directory, "vlm").reasoner
    assert reasoner.plan(prompts) == [3, 1, 0, 2]
    calls = record_calls(monkeypatch, Llama, "prefill")
    reasoner.generate([prompts[index] for index in (3, 1, 0)], 1)
    ((_, _, _, sources),) = calls
    # "<s>USER: " is 7 tokens, and the photo has 2 before its 4 and 1 after them. "\nWhat" is 5.
    assert [source.length for source in sources] == [0, 7 + 2, 7 + 7 + 5]


@pytest.mark.parametrize(
    ("ending", "expected"),
    [
        ("{% if enable_thinking is not false %}<think>x{% endif %}", ""),
        ("{% if thinking is not false %}<think>x{% endif %}", ""),
        ("<think>", "<think>\n</think>\n\n"),
    ],
)
def test_thinking_is_off(local, tiny_llama, tiny_llava, ending, expected):
    text, vlm = local(tiny_llama, chat=True).reasoner, local(tiny_llava, "vlm").reasoner
    text.tokenizer.chat_template = vlm.processor.chat_template = "A:" + ending
    assert text.render(Prompt("Q")) == vlm.render(Prompt("Q")) == "A:" + expected
