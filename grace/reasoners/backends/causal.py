"""The `causal` backend: any causal language model, base or chat."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from torch import Tensor
from transformers import AutoModelForCausalLM, AutoTokenizer

from grace.compute.hub import translate_load_errors
from grace.core.errors import ConfigError
from grace.core.prompt import Prompt
from grace.reasoners.backends.pretrained import PretrainedReasoner, enable_left_padding, render_chat
from grace.reasoners.control_tokens import escape_control_tokens


class CausalReasoner(PretrainedReasoner):
    """A language model that receives only text."""

    auto_class = AutoModelForCausalLM
    kind = "a causal language model"

    @cached_property
    def tokenizer(self) -> Any:
        with translate_load_errors(self.files):
            tokenizer = AutoTokenizer.from_pretrained(self.files.path, trust_remote_code=False)
        if self.chat and not tokenizer.chat_template:
            raise ConfigError(f"{self.name} has no chat template. Use --set reasoner.chat=false.")
        enable_left_padding(tokenizer)
        return tokenizer

    def encode_batch(self, prompts: Sequence[Prompt]) -> Any:
        rows = [self.tokenize_prompt(prompt).input_ids for prompt in prompts]
        return self.tokenizer.pad(
            {"input_ids": rows}, return_attention_mask=True, return_tensors="pt", verbose=False
        ).to(self.device)

    def embed_prompt(self, prompt: Prompt) -> Tensor:
        return self.llama.embed_tokens(self.tokenize_prompt(prompt).input_ids)

    def count_tokens(self, prompt: Prompt) -> int:
        if (key := hash(prompt)) not in self._token_counts:  # Trimming, batching and decoding each call this.
            self._token_counts[key] = len(self.tokenize_prompt(prompt).input_ids)
        return self._token_counts[key]

    @cached_property
    def _token_counts(self) -> dict[int, int]:
        return {}

    def render(self, prompt: Prompt) -> str:
        if not self.chat:
            return prompt.text
        return render_chat(self.tokenizer, escape_control_tokens(prompt.text, self.control_tokens))

    def tokenize_prompt(self, prompt: Prompt) -> Any:
        """Returns the tokenizer's encoding of the rendered `prompt`."""
        is_plain = not self.chat  # A chat template writes its own special tokens.
        text = self.render(prompt)
        return self.tokenizer(text, add_special_tokens=is_plain, split_special_tokens=is_plain, verbose=False)
