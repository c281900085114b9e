# A small vision-language model that runs on a laptop's CPU.
backend: vision
model: HuggingFaceTB/SmolVLM-500M-Instruct
chat: true
max_new_tokens: 16
