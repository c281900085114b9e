"""The base class of reasoners that run a transformers model in this process."""

import re
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from transformers import AutoConfig

from grace.compute.device import choose_device
from grace.compute.hub import ModelFiles, locate_model, translate_load_errors
from grace.compute.memory import check_model_fits, choose_dtype, count_parameters, get_free_memory
from grace.compute.onednn import accelerate_linears
from grace.core.config.answering import ReasonerConfig
from grace.core.errors import ConfigError, ModelError
from grace.core.prompt import Prompt
from grace.reasoners.base import Likelihoods, Reasoner, Reply
from grace.reasoners.control_tokens import compile_control_tokens
from grace.reasoners.decoding.candidates import CandidateBatch, CandidateTokenizer
from grace.reasoners.decoding.greedy import build_greedy_config, decode_padded, decode_unpadded
from grace.reasoners.decoding.replies import ReplyCollector
from grace.reasoners.failures import BatchTooLargeError, PromptTooLongError
from grace.reasoners.kv_reuse.llama import KVCache, Llama, count_kv_elements, find_incompatibility
from grace.reasoners.kv_reuse.prefixes import PrefixCache

# This many tokens saturate a CPU. A larger padded batch only adds padding and memory traffic.
_CPU_BATCH_TOKENS = 1024


class PretrainedReasoner(Reasoner):
    """Loads its weights on the first call, so stored replies and estimates never wait for them.

    Args:
        config: The reasoner's settings, with the preset's values filled in.
        device: The device's name, or `auto`.

    Raises:
        ConfigError: `config.base_url` is set.
    """

    free = True
    runs_on_workers = True
    auto_class: Any
    kind: str

    def __init__(self, config: ReasonerConfig, device: str) -> None:
        if config.base_url:
            raise ConfigError(
                f"The reasoner {config.name} runs on this machine, so it takes no --base-url. "
                "For a server, use --reasoner openai."
            )
        self.name = str(config.model)
        self.chat = bool(config.chat)
        self.batch_size = config.batch_size
        self.config = config
        self.device = choose_device(device)
        if self.device.type == "cpu":
            self.batch_tokens = _CPU_BATCH_TOKENS

    @property
    @abstractmethod
    def tokenizer(self) -> Any:
        """The model's tokenizer, which pads on the left."""

    @abstractmethod
    def encode_batch(self, prompts: Sequence[Prompt]) -> Mapping[str, Any]:
        """Returns the left-padded inputs of `model`, on its device. Special tokens in the text stay text."""

    @abstractmethod
    def embed_prompt(self, prompt: Prompt) -> Tensor:
        """Returns the input embeddings for `llama`, of shape [tokens, hidden size]."""

    @cached_property
    def control_tokens(self) -> re.Pattern[str]:
        """The pattern for `escape_control_tokens`."""
        return compile_control_tokens(self.tokenizer)

    @cached_property
    def files(self) -> ModelFiles:
        """The model's files, downloaded if necessary."""
        return locate_model(self.name)

    @cached_property
    def dtype(self) -> torch.dtype:
        """The precision of the weights."""
        return choose_dtype(self.config.dtype, self.device, count_parameters(self.files))

    @cached_property
    def architecture(self) -> Any:
        """The model's transformers config."""
        with translate_load_errors(self.files):
            architecture = AutoConfig.from_pretrained(self.files.path, trust_remote_code=False)
        if type(architecture) not in self.auto_class._model_mapping:
            raise ModelError(f"{self.name} is not {self.kind}. Choose another --model or --reasoner.")
        return architecture

    @cached_property
    def model(self) -> Any:
        """The transformers model. Its decoder has no layers once `llama` has been accessed."""
        with translate_load_errors(self.files):
            model, loading_info = self.auto_class.from_pretrained(
                self.files.path,
                dtype=self.dtype,
                device_map={"": self.device},
                use_safetensors=True,
                trust_remote_code=False,
                output_loading_info=True,
            )
        if missing_keys := loading_info["missing_keys"]:  # transformers would initialize them randomly.
            raise ModelError(
                f"{self.name} lacks weights that {self.kind} needs, such as {min(missing_keys)}. "
                "Choose another --model, or download this one again."
            )
        model.generation_config = build_greedy_config(model, self.tokenizer)
        accelerate_linears(model)
        return model.eval()

    @cached_property
    def llama(self) -> Llama:
        """The model's decoder in GRACE's own forward pass."""
        return Llama(self.model)

    @cached_property
    def uses_llama(self) -> bool:
        """Whether `llama` decodes. On a GPU, the padded batches of transformers are faster."""
        return self.device.type == "cpu" and find_incompatibility(self.architecture) is None

    def identity(self) -> dict[str, Any]:
        return {
            "kind": self.kind,
            "revision": self.files.revision,
            "dtype": str(self.dtype),
            "chat": self.chat,
        }

    def check(self) -> None:
        self.window()
        self.render(Prompt(""))
        if "model" not in vars(self):
            check_model_fits(self.name, count_parameters(self.files), self.dtype, self.device)

    def window(self) -> int | None:
        return getattr(self.architecture.get_text_config(), "max_position_embeddings", None)

    def plan(self, prompts: Sequence[Prompt]) -> list[int] | None:
        """Sorts the prompts so that neighbours share the longest prefixes, the photo first."""
        if not self.uses_llama:
            return None
        self.batch_tokens = self._compute_token_capacity()
        keys = [(str(prompt.image), prompt.header, prompt.examples, prompt.query) for prompt in prompts]
        return sorted(range(len(prompts)), key=keys.__getitem__)

    def generate(self, prompts: Sequence[Prompt], max_new_tokens: int) -> list[Reply]:
        return self.generate_and_score([replace(prompt, candidates=()) for prompt in prompts], max_new_tokens)

    def score_candidates(self, prompts: Sequence[Prompt]) -> list[Likelihoods | None]:
        return [reply.likelihoods for reply in self._run_batch(prompts, 1, None)]

    def generate_and_score(self, prompts: Sequence[Prompt], max_new_tokens: int) -> list[Reply]:
        return self._run_batch(prompts, max_new_tokens, max_new_tokens)

    def _run_batch(
        self, prompts: Sequence[Prompt], max_new_tokens: int, max_candidate_tokens: int | None
    ) -> list[Reply]:
        window = self.window()
        if window and max(map(self.count_tokens, prompts)) + max_new_tokens > window:
            raise PromptTooLongError(
                f"The prompt does not fit the {window:,} tokens of {self.name}. Choose a larger --model."
            )
        eos_ids = self._eos_ids  # Loads the weights, which a smaller batch would not help with.
        collector = ReplyCollector(self.tokenizer, len(prompts), eos_ids, chat=self.chat)
        candidates = self._tokenize_candidates(prompts, max_candidate_tokens)
        try:
            with torch.inference_mode():
                return self._decode(prompts, collector, candidates, max_new_tokens)
        except RuntimeError as error:
            if not isinstance(error, torch.OutOfMemoryError) and "can't allocate memory" not in str(error):
                raise
        torch.cuda.empty_cache()  # Only outside `except` has the traceback released the batch's tensors.
        raise BatchTooLargeError(
            f"{self.device} ran out of memory. Shorten the prompts with --set reasoner.window=N, "
            "or choose a smaller --model."
        )

    def _decode(
        self, prompts: Sequence[Prompt], collector: ReplyCollector, candidates: CandidateBatch, limit: int
    ) -> list[Reply]:
        if not self.uses_llama:
            return decode_padded(self.model, self.encode_batch(prompts), collector, candidates, limit)
        hidden, caches = self._prefill(prompts, max(limit, candidates.max_tree_size))
        return decode_unpadded(self.llama, hidden, caches, collector, candidates, limit)

    def _prefill(self, prompts: Sequence[Prompt], spare_capacity: int) -> tuple[Tensor, list[KVCache]]:
        return self._prefix_cache.prefill([self.embed_prompt(prompt) for prompt in prompts], spare_capacity)

    def _compute_token_capacity(self) -> float:
        """The number of tokens whose keys and values fit `reasoner.memory` and half of the free memory."""
        token_bytes = count_kv_elements(self.architecture.get_text_config()) * self.llama.dtype.itemsize
        return min(self.config.memory * 1e9, get_free_memory(self.device) / 2) / token_bytes

    def _tokenize_candidates(self, prompts: Sequence[Prompt], max_tokens: int | None) -> CandidateBatch:
        tokenizer = self._candidate_tokenizer
        texts = [self.render(prompt) if prompt.candidates else "" for prompt in prompts]
        rows = [
            [tokenizer.tokenize_variants(candidate, text, max_tokens) for candidate in prompt.candidates]
            for prompt, text in zip(prompts, texts, strict=True)
        ]
        return CandidateBatch(rows, tokenizer.line_end_ids if any(rows) else [])

    @property
    def _eos_ids(self) -> list[int]:
        return self.model.generation_config.eos_token_id or []

    @cached_property
    def _candidate_tokenizer(self) -> CandidateTokenizer:
        return CandidateTokenizer(self.tokenizer, self._eos_ids, chat=self.chat)

    @cached_property
    def _prefix_cache(self) -> PrefixCache:
        return PrefixCache(self.llama)


def enable_left_padding(tokenizer: Any) -> None:
    """Makes `tokenizer` pad on the left. Padding is masked, so any token serves where it has no pad token."""
    tokenizer.padding_side = "left"
    if tokenizer.pad_token is None:
        tokenizer.pad_token = tokenizer.eos_token or tokenizer.convert_ids_to_tokens(0)


def render_chat(renderer: Any, content: str | list[dict[str, str]]) -> str:
    """Renders one user message with thinking switched off.

    Args:
        renderer: A tokenizer or processor with a chat template.
        content: The message's content.

    Returns:
        The text up to the start of the reply. A think block that the template opens regardless is closed.
    """
    messages = [{"role": "user", "content": content}]
    # A processor treats an argument that its template does not use as a mistake.
    template = str(renderer.chat_template)
    switches = dict.fromkeys(re.findall(r"(?<![\w.'\"<|/])(?:enable_)?thinking\b", template), False)
    text = renderer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True, **switches)
    return text + "\n</think>\n\n" if text.rstrip().endswith("<think>") else text
