# A stronger vision-language model, for a GPU.
backend: vision
model: Qwen/Qwen3-VL-4B-Instruct
chat: true
max_new_tokens: 16
