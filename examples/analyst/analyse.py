"""Uploads a CSV, asks questions of it in cells, and saves a chart. The variables outlast a sleep.

env $(cat .dev.vars) python3 examples/analyst/analyse.py [chart.png]
"""

import base64
import sys
from collections.abc import Iterator
from pathlib import Path

from sandloft import Sandbox, Sandloft, models

REGIONS = ["north", "south", "east", "west"]


def orders() -> Iterator[bytes]:
    """Made-up orders, in which each region grows at its own rate."""
    yield b"month,region,amount\n"
    for month in range(1, 13):
        for rate, region in enumerate(REGIONS):
            yield f"{month},{region},{20 + rate * month}\n".encode() * 1000


def ask(sandbox: Sandbox, code: str) -> models.Display:
    """Give this to a model as its tool."""
    cell = sandbox.run_code(code)
    if cell.error:
        raise RuntimeError("\n".join(cell.error.traceback))
    return cell.results[0]


with Sandloft() as client, client.create(network="none", keep_variables=True) as sandbox:
    sandbox.write_file("orders.csv", orders())
    load = "import pandas as pd; orders = pd.read_csv('orders.csv')"
    print(ask(sandbox, f"{load}; orders.groupby('region', as_index=False).amount.mean()").text)

    sandbox.sleep()  # The user has gone to lunch, and only storage is billed.

    figure = ask(sandbox, "orders.pivot_table('amount', 'month', 'region').plot(title='Mean order');")
    chart = Path(sys.argv[1] if len(sys.argv) > 1 else "chart.png")
    chart.write_bytes(base64.b64decode(figure.png or ""))
    print(f"Saved {chart}")
