# A vision model on an OpenAI-compatible server, which is sent the photo: give --base-url and --model.
backend: api
chat: true
max_new_tokens: 32
send_photos: true
