# A stronger vision-language model, for a GPU. Its licence must be accepted on the Hugging Face Hub.
backend: vision
model: google/gemma-3-4b-it
chat: true
max_new_tokens: 16
