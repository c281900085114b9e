"""Times one call of `grace.answer`. Reads its keyword arguments as JSON, and prints its summary as JSON."""

import json
import sys
import time

import grace

if __name__ == "__main__":
    options = json.load(sys.stdin)
    started = time.perf_counter()
    summary = grace.answer(**options)
    assert isinstance(summary, dict)
    print(json.dumps(summary | {"seconds": time.perf_counter() - started}))
