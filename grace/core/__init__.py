"""Records, prompts, config, errors, the cache and file I/O, on which every other package depends."""
