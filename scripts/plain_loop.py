"""The baseline of `benchmark_answering.py`: a transformers `generate` loop that uses nothing of GRACE.

It reads a JSON task on standard input, and prints the replies and the loop's seconds, loading excluded.
"""

import json
import sys
import time
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer


class GenerationLoop:
    def __init__(self, task: dict[str, Any]) -> None:
        self.tokenizer: Any = AutoTokenizer.from_pretrained(task["model"], padding_side="left")
        self.tokenizer.pad_token = self.tokenizer.pad_token or self.tokenizer.eos_token
        self.model: Any = AutoModelForCausalLM.from_pretrained(
            task["model"], dtype=getattr(torch, task["dtype"]), device_map={"": task["device"]}
        )
        texts = self.tokenizer.batch_decode([[token] for token in range(len(self.tokenizer))])
        self.stop_ids = [self.tokenizer.eos_token_id, *(n for n, text in enumerate(texts) if "\n" in text)]
        self.max_new_tokens = task["max_new_tokens"]

    def time_batches(self, prompts: list[str], batch_size: int) -> tuple[list[str], float]:
        """Returns the replies and the elapsed seconds. Sorting by length minimizes padding."""
        started = time.perf_counter()
        order = sorted(range(len(prompts)), key=lambda index: len(prompts[index]))
        replies: dict[int, str] = {}
        for start in range(0, len(order), batch_size):
            batch = order[start : start + batch_size]
            replies |= zip(batch, self.generate([prompts[index] for index in batch]), strict=True)
        return [replies[index] for index in range(len(prompts))], time.perf_counter() - started

    def generate(self, prompts: list[str]) -> list[str]:
        inputs = self.tokenizer(prompts, padding=True, return_tensors="pt").to(self.model.device)
        output = self.model.generate(
            **inputs,
            do_sample=False,
            repetition_penalty=1.0,
            max_new_tokens=self.max_new_tokens,
            eos_token_id=self.stop_ids,
            pad_token_id=self.tokenizer.pad_token_id,
        )
        texts = self.tokenizer.batch_decode(output[:, inputs.input_ids.shape[1] :], skip_special_tokens=True)
        return [text.partition("\n")[0] for text in texts]


def main() -> None:
    task = json.load(sys.stdin)
    loop, prompts, sizes = GenerationLoop(task), task["prompts"], task["batch_sizes"]
    loop.generate([prompts[0][-100:]])  # Warm-up: the first call pages in the weights.
    sample = prompts[: max(sizes)]
    trials = (
        {size: loop.time_batches(sample, size)[1] / len(sample) for size in sizes} if len(sizes) > 1 else {}
    )
    best = min(trials, key=trials.__getitem__, default=sizes[0])
    replies, seconds = loop.time_batches(prompts, best)
    print(json.dumps({"replies": replies, "seconds": seconds, "batch_size": best, "trials": trials}))


if __name__ == "__main__":
    main()
