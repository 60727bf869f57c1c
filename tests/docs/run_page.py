"""Runs a Markdown page's ``sh`` and ``python`` blocks, in order, in the current folder.

Python blocks share their variables. Each shell block gets a fresh shell, and fails at any error.
"""

import subprocess
import sys
from pathlib import Path

from markdown_it import MarkdownIt


def run_page(page):
    variables = {"__name__": "__main__"}
    for token in MarkdownIt().parse(page.read_text("utf-8")):
        if token.type != "fence":
            continue
        # Blank lines in front make errors point at the page's own line numbers.
        source, language = "\n" * (token.map[0] + 1) + token.content, token.info.strip()
        if language == "python":
            exec(compile(source, page, "exec"), variables)
        elif language == "sh":
            shell = subprocess.run(["bash", "-euo", "pipefail", "-c", source, page], check=False)
            if shell.returncode:
                sys.exit(f"{page}:{token.map[0] + 1}: the block ended with {shell.returncode}")


if __name__ == "__main__":
    run_page(Path(sys.argv[1]))
