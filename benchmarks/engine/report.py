"""Prints the cells that have been measured, as Markdown tables."""

import json

BACKENDS = {"engine": "engine", "llama": "llama-server", "batched": "transformers, batched", "plain": "transformers"}


def table(*heads):
    print(f"\n| {' | '.join(heads)} |\n|{'---|' * len(heads)}")
    return lambda *values: print(f"| {' | '.join(map(str, values))} |")


def report(out, models, workloads):
    cells = {path.stem: json.loads(path.read_text()) for path in sorted(out.glob("*.json"))}
    searches = [
        (name.removesuffix(".engine"), cell)
        for model in models
        for workload in workloads
        for name, cell in cells.items()
        if name.startswith(f"{model}.{workload}.") and name.endswith(".engine")
    ]
    row = table("Search", "Back end", "Seconds", "Run", "Ratio", "Asked", "Computed", "Peak GB", "Other load")
    for name, ours in searches:
        for step, title in BACKENDS.items():
            if cell := cells.get(f"{name}.{step}"):
                seconds, ratio = cell["seconds"], cell["seconds"] / ours["seconds"]
                times = f"{seconds:.1f}", f"{cell.get('run', seconds) / seconds:.0%}", f"{ratio:.2f}"
                sizes = ours["asked"], cell["computed"], f"{cell['peak'] / 1e9:.1f}"
                row(name, title, *times, *sizes, f"{cell['disturbance']:.0%}")

    if limits := cells.get("machine.limits"):
        print("\nLimits, in billions a second:", {name: round(rate / 1e9, 1) for name, rate in limits.items()})
        row = table("Search", "Load s", "In model", "Linear", "Attention", "Of limit", "Twice", "Evicted")
        for name, cell in searches:
            spent = cell["in_model"], cell["spent"].get("linear", 0), cell["spent"].get("attention", 0)
            floor = sum(
                count * max(2 * rows * weights / limits["int8"], weights / limits["memory"])
                for rows, weights, count in cell["products"]
            )
            shares = (f"{seconds / cell['seconds']:.0%}" for seconds in (*spent, floor))
            twice = "?" if cell["evicted"] else cell["computed"] - cell["distinct"]
            row(name, f"{cell['loading']:.1f}", *shares, twice, cell["evicted"])

    row = table("Trial", "llama-server's settings", "Seconds", "Other load")
    for name, cell in cells.items():
        if ".tune" in name:
            seconds = f"{'' if cell['whole'] else 'over '}{cell['seconds']:.1f}"
            row(name, " ".join(cell["options"]), seconds, f"{cell['disturbance']:.0%}")

    row = table("Model", "Text", "Tokens", "Mean KL", "Same top token")
    for model in models:
        for kind, cell in cells.get(f"{model}.accuracy", {}).items():
            row(model, kind, cell["tokens"], f"{cell['kl']:.4f}", f"{cell['same']:.1%}")

    if soak := cells.get("machine.soak"):
        sizes = {count: round(soak["sizes"][count - 1] / 1e6) for count in (1, 25, 50, 100, 150, 200)}
        print(f"\nMB resident after so many searches: {sizes}. Tokens evicted: {soak['evicted']}.")
