"""From VQA-CP's directory to its table, with the paper's figures beside ours.

    python scripts/eval_vqacp.py FOLDER [--sample N] [--limit N] [--reasoner NAME] [--row pica --row grace]

This is `grace experiment table1 vqacp`, and takes its options. docs/evaluation.md has the details.
This benchmark shifts the answers' priors, so the experiment sets retrieval.grace.gamma=1.
"""

import sys

from grace.cli.main import main

if __name__ == "__main__":
    sys.argv[1:1] = ["experiment", "table1", "vqacp"]
    main()
