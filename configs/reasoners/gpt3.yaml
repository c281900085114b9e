# The completions API, for a base model. OpenAI has retired all of its own, so give --base-url and --model.
backend: api
chat: false
max_new_tokens: 16
