"""Inference that reuses keys and values between prompts."""
