"""From OK-VQA's directory to its table, with the paper's figures beside ours.

    python scripts/eval_okvqa.py FOLDER [--sample N] [--limit N] [--reasoner NAME] [--row pica --row grace]

This is `grace experiment table1 okvqa`, and takes its options. docs/evaluation.md has the details.
"""

import sys

from grace.cli.main import main

if __name__ == "__main__":
    sys.argv[1:1] = ["experiment", "table1", "okvqa"]
    main()
