"""Typed, validated settings. The defaults are the paper's."""

from grace.core.config.load import Settings, load_config, merge_flags, read_yaml
from grace.core.config.root import Config

__all__ = ["Config", "Settings", "load_config", "merge_flags", "read_yaml"]
