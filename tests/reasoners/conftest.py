"""Real transformers classes with tiny random weights, saved as a user's model directory would be."""

import pytest

CHAT = "{% for m in messages %}<s>USER: {{ m.content }}</s>{% endfor %}ASSISTANT:"
VISION_CHAT = (
    "{% for m in messages %}USER: {% for part in m.content %}"
    "{{ part.text if part.type == 'text' else '<image>\n' }}{% endfor %}{% endfor %} ASSISTANT:"
)
SMALL = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}


def byte_tokenizer():
    """A token for each byte, after `<s>`, `</s>` and `<image>`. Like Llama 2's, it has none for padding."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors
    from transformers import PreTrainedTokenizerFast

    tokens = ["<s>", "</s>", "<image>", *sorted(pre_tokenizers.ByteLevel.alphabet())]
    backend = Tokenizer(models.BPE({token: number for number, token in enumerate(tokens)}, []))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    backend.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 0)])
    return PreTrainedTokenizerFast(
        tokenizer_object=backend,
        bos_token="<s>",
        eos_token="</s>",
        extra_special_tokens={"image_token": "<image>"},
    )


def llama_config():
    from transformers import LlamaConfig

    return LlamaConfig(
        **SMALL,
        vocab_size=259,
        max_position_embeddings=512,
        bos_token_id=0,
        eos_token_id=1,
        initializer_range=0.5,
    )


@pytest.fixture(scope="session")
def tiny_llama(tmp_path_factory):
    import torch
    from transformers import LlamaForCausalLM

    directory = tmp_path_factory.mktemp("llama")
    torch.manual_seed(0)
    model = LlamaForCausalLM(llama_config())
    model.lm_head.weight.data[1] *= 2  # So that some replies end with </s>.
    model.generation_config.update(do_sample=True, temperature=5.0, repetition_penalty=3.0)
    model.save_pretrained(directory)
    tokenizer = byte_tokenizer()
    tokenizer.chat_template = CHAT
    tokenizer.save_pretrained(directory)
    return directory


@pytest.fixture(scope="session")
def tiny_gpt2(tmp_path_factory):
    """Learned positions, which left padding would shift, and no chat template."""
    import torch
    from transformers import GPT2Config, GPT2LMHeadModel

    directory = tmp_path_factory.mktemp("gpt2")
    torch.manual_seed(0)
    sizes = {"vocab_size": 259, "n_positions": 512, "n_embd": 32, "n_layer": 2, "n_head": 4}
    GPT2LMHeadModel(
        GPT2Config(**sizes, bos_token_id=0, eos_token_id=1, initializer_range=0.5)
    ).save_pretrained(directory)
    byte_tokenizer().save_pretrained(directory)
    return directory


@pytest.fixture(scope="session")
def tiny_llava(tmp_path_factory):
    """A photo takes 4 tokens."""
    import torch
    import transformers

    directory = tmp_path_factory.mktemp("llava")
    torch.manual_seed(0)
    vision = transformers.CLIPVisionConfig(**SMALL, image_size=16, patch_size=8)
    config = transformers.LlavaConfig(vision_config=vision, text_config=llama_config(), image_token_index=2)
    transformers.LlavaForConditionalGeneration(config).save_pretrained(directory)
    transformers.LlavaProcessor(
        transformers.CLIPImageProcessor(size={"shortest_edge": 16}, crop_size={"height": 16, "width": 16}),
        byte_tokenizer(),
        patch_size=8,
        vision_feature_select_strategy="default",
        num_additional_image_tokens=1,
        chat_template=VISION_CHAT,
    ).save_pretrained(directory)
    return directory


@pytest.fixture
def local(tmp_path, monkeypatch):
    """Builds a client. Each batch size has its own cache, so that neither reads the other's replies."""
    from grace.core.cache import Cache
    from grace.core.config.answering import ReasonerConfig
    from grace.reasoners.client.budget import Budget
    from grace.reasoners.client.client import ReasonerClient

    # Random text is never a bare answer, so the client would remove the log-probabilities under test.
    monkeypatch.setattr("grace.reasoners.client.client._remove_wrapper_scores", lambda reply: reply)

    def build(model, name="llama2", device="cpu", **settings):
        settings.setdefault("length_retries", 0)  # A model with random weights seldom ends its reply.
        config = ReasonerConfig(name=name, model=model and str(model), **settings)
        return ReasonerClient(
            config, Cache(tmp_path / f"{device}{config.batch_size}"), device=device, budget=Budget(0)
        )

    return build


@pytest.fixture
def server():
    from tests.servers import ScriptedServer

    with ScriptedServer() as server:
        yield server


@pytest.fixture
def make_client(server):
    """Builds a client of the scripted server."""
    from grace.core.cache import Cache
    from grace.core.config import load_config
    from grace.reasoners.client.budget import Budget
    from grace.reasoners.client.client import ReasonerClient

    def build(name="openai", max_cost=None, **settings):
        defaults = {"name": name, "model": "m", "base_url": server.url, "retry_wait": 0, "retries": 2}
        config = load_config(settings={"reasoner": defaults | settings}).reasoner
        return ReasonerClient(config, Cache(), device="cpu", budget=Budget(max_cost))

    return build
