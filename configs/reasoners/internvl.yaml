# A stronger vision-language model, for a GPU.
backend: vision
model: OpenGVLab/InternVL3-2B-hf
chat: true
max_new_tokens: 16
