"""Prints the seconds that `repeated` takes."""

import random
import time

from duplicates import repeated

items = random.Random(0).choices(range(3000), k=2000)
start = time.perf_counter()
repeated(items)
print(f"{time.perf_counter() - start:.6f}")
