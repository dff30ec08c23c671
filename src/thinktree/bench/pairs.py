"""Writes pairs.html, on which a person picks the better of two passages. The browser keeps each pick by its pair."""

import hashlib
import json
import re
from pathlib import Path

from thinktree.bench.folder import Folder
from thinktree.bench.pages import pairs_page
from thinktree.core.records import Record

PAIRS = 500


def write_pairs(folder: Folder, summary: Record) -> bool:
    """Whether there were any."""
    file, settings = folder.path / "pairs.html", folder.manifest["settings"]
    pairs = _pairs(folder, summary)
    if pairs:
        file.write_text(pairs_page({"pairs": pairs, "former": _former(file, settings)}), encoding="utf-8")
    return bool(pairs)


def _pairs(folder: Folder, summary: Record) -> list[Record]:
    """Each method's passage beside the baseline's, for one seed, so that the pairs of a tally are independent."""
    methods = [arm["name"] for arm in summary["arms"] if arm["role"] == "method"]
    base = summary["cot"] or next(iter(methods), "")
    seed = summary["seeds"][0]
    pairs: list[Record] = []
    for problem, outcomes in folder.problems():
        passages = {arm: outcomes.get((arm, seed), {}).get("answer") for arm in methods}
        for arm in methods:
            if arm != base and passages[arm] and passages[base] and len(pairs) < PAIRS:
                sides = [{"arm": name, "passage": passages[name]} for name in (base, arm)]
                pair = {"row": problem.row, "seed": seed, "problem": problem.text, "sides": sides}
                pair["id"] = _id(pair, folder.manifest["settings"])
                if int(pair["id"], 16) % 2:
                    sides.reverse()
                pairs.append(pair)
    return sorted(pairs, key=lambda pair: pair["id"])  # a hash shuffles them, and the same way after a resume


def _id(pair: Record, settings: Record) -> str:
    sides = sorted((side["arm"], side["passage"]) for side in pair["sides"])
    text = json.dumps([settings, pair["row"], pair["seed"], sides])
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _former(file: Path, settings: Record) -> Record | None:
    """Earlier releases kept one list of picks, in the page's order. This tells the new page what each one meant."""
    page = file.read_text(encoding="utf-8", errors="replace") if file.exists() else ""
    found = re.search(r'id="data">(.*?)</script>', page)
    data: Record = json.loads(found[1]) if found else {}
    if "key" not in data:
        return data.get("former")
    pairs = [{"id": _id(pair, settings), "arms": [side["arm"] for side in pair["sides"]]} for pair in data["pairs"]]
    return {"key": data["key"], "pairs": pairs}
