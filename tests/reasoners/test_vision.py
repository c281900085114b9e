import pytest
import torch
from PIL import Image
from skimage import data
from transformers import LlavaForConditionalGeneration

from grace.core.errors import InputError
from grace.core.prompt import Prompt


@pytest.fixture
def photo(tmp_path):
    def write_photo(colour, name=None):
        path = tmp_path / f"{name or colour}.png"
        Image.new("RGB", (40, 30), colour).save(path)
        return path

    return write_photo


def test_llava_answers_from_the_photo_and_the_same_in_any_batch(local, tiny_llava, photo):
    prompts = [Prompt("What is it? " * n, image=photo(c)) for n in (1, 30, 4) for c in ("red", "blue")]
    prompts += [Prompt("A prompt with no photo."), Prompt("And a second, longer one with none.")]
    client = local(tiny_llava, "llava", batch_size=1)
    unbatched, batched = client.complete(prompts), client.reasoner.generate(prompts, 16)
    assert isinstance(client.reasoner.model, LlavaForConditionalGeneration)
    assert unbatched[0].logprob != pytest.approx(unbatched[1].logprob, abs=1e-2)
    assert [reply.text for reply in batched] == [reply.text for reply in unbatched]
    assert [reply.logprob for reply in batched] == pytest.approx([r.logprob for r in unbatched], abs=2e-3)


@pytest.mark.parametrize(("chat", "sent"), [(True, "USER: <image>\n{} ASSISTANT:"), (False, "<image>\n{}")])
def test_an_image_token_in_a_users_text_stays_text(local, tiny_llava, photo, chat, sent):
    client = local(tiny_llava, "llava", chat=chat)
    prompt = Prompt("Is <image> or </s> a tag?", image=photo("red"))
    ids = client.reasoner.encode_batch([prompt])["input_ids"][0].tolist()
    assert [token for token in ids if token <= 2] == [0, 2, 2, 2, 2]
    assert client.reasoner.render(prompt) == sent.format("Is < image> or < /s> a tag?")
    assert client.complete([prompt])[0].prompt_tokens == len(ids)
    assert len(ids) <= client.reasoner.count_tokens(prompt) <= len(ids) + 2


def test_replies_are_keyed_by_the_photos_content(local, tiny_llava, photo):
    client = local(tiny_llava, "llava")
    client.complete([Prompt("What?", image=photo("red", "one"))])
    assert client.estimate([Prompt("What?", image=photo("red", "copy"))]).cached
    assert client.estimate([Prompt("What?", image=photo("blue", "one"))]).calls


def test_half_precision_takes_the_photo_too(local, tiny_llava, photo):
    client = local(tiny_llava, "llava", dtype="bfloat16")
    assert client.complete([Prompt("What?", image=photo("red"))])[0].logprob < 0
    assert client.reasoner.model.dtype == torch.bfloat16


@pytest.mark.gpu
def test_a_gpu_gives_the_cpus_reply(local, tiny_llava, photo):
    prompts = [Prompt("What?", image=photo("red"))]
    (cuda,), (cpu,) = (
        local(tiny_llava, "llava", device=device, dtype="float32").complete(prompts)
        for device in ("cuda", "cpu")
    )
    assert (cuda.text, cuda.logprob) == (cpu.text, pytest.approx(cpu.logprob, abs=2e-2))


def test_an_unreadable_photo_is_named(local, tiny_llava, tmp_path):
    (path := tmp_path / "broken.jpg").write_text("not a photo")
    with pytest.raises(InputError, match=r"broken\.jpg"):
        local(tiny_llava, "llava").complete([Prompt("What?", image=path)])


@pytest.mark.models
def test_real_model_answers_from_the_photo(local, tmp_path):
    Image.fromarray(data.chelsea()).save(path := tmp_path / "photo.png")
    prompt = Prompt("What animal is in this <image>? Answer with a single word.", image=path)
    (reply,) = local("HuggingFaceTB/SmolVLM-256M-Instruct", "llava").complete([prompt])
    assert "cat" in reply.text.lower()
    assert reply.prompt_tokens < 120
