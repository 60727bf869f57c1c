"""What is needed to get the same results again."""

import json
from collections.abc import Sequence

from oddspike.report.pages.page import Block, Facts, Listing, Section
from oddspike.results import StoredResults


def repeat(results: StoredResults, details: Sequence[Block]) -> Section:
    made = results["repeat"]
    packages = {"oddspike": results["oddspike"]} | made["packages"]
    facts = {
        "Processor": made["cpu"],
        "System": f"{made['platform']}, Python {made['python']}",
        "Packages": ", ".join(f"{name} {version}" for name, version in packages.items()),
    }
    blocks = [Listing("Command", made["command"]), *details, Facts("Environment", facts)]
    for key in ("scenario", "grid"):
        if settings := made.get(key):
            text = json.dumps(settings, indent=2, ensure_ascii=False)
            blocks.append(Listing(f"Every setting of the {key}", text, folded=True))
    intro = "The file results.json, beside this page, holds every figure unrounded."
    return Section("repeat", "Repeat it", intro, blocks)
