# No model: the vote of the `grace` retriever answers alone.
backend: none
model: none
