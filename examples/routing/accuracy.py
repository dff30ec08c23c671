"""Prints the share of a file's tickets that rules.toml routes rightly. The tickets are made up."""

import csv
import sys
import tomllib
from pathlib import Path

rules = tomllib.loads(Path("rules.toml").read_text())
tickets = list(csv.DictReader(Path(sys.argv[1]).read_text().splitlines()))
right = 0
for ticket in tickets:
    hits = {team: sum(word.lower() in ticket["body"].lower() for word in words) for team, words in rules.items()}
    if any(hits.values()) and max(hits, key=hits.get) == ticket["team"]:
        right += 1
    else:
        print(f"not sent to {ticket['team']}: {ticket['body']}")
print(f"accuracy {right / len(tickets):.3f}")
