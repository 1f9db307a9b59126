#!/usr/bin/env python3
"""usage: demo.py BUILD_DIR    Runs the shop with its payment server and customers, until Ctrl-C.

A few orders get stuck, for you to mend in the console. All is kept in a temporary directory.
"""

import http.client
import itertools
import json
import math
import random
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

PRICES = {"lamp": 4_900, "chair": 8_900, "rug": 6_500, "kettle": 3_200, "shelf": 7_400}
CARDS = ["ada", "alan", "barbara", "donald", "edsger", "frances", "grace", "leslie"]

TOUR = """
The shop is open. This link signs you in to its console:

    {link}

Some orders need you:

    order-1001, order-1002   Their card's bank does not answer. Cancel them, and they release their stock.
    order-1003               Its refund was refused, so it has paused. Resume it: refunds work again.
    order-1004, order-1005   They are large, and wait for an approval. Signal it, with "granted": true.

From a shell: {perdure} admin --at {journal} stuck
Ctrl-C stops it all, and deletes its files."""


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


class Server:
    def __init__(self, process: "subprocess.Popen[bytes]", port: int, log: Path) -> None:
        self.process, self.port, self.log = process, port, log

    def call(self, path: str, body: object = None) -> Any:
        """A GET if there is no body. It gives None while the server does not listen."""
        if self.process.poll() is not None:
            sys.exit(f"{self.log.stem} has ended, with status {self.process.returncode}:\n"
                     + self.log.read_text(errors="replace")[-2000:])
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        try:
            if body is None:
                connection.request("GET", path)
            else:
                connection.request("POST", path, json.dumps(body), {"Content-Type": "application/json"})
            return json.loads(connection.getresponse().read() or "{}")
        except OSError:
            return None
        finally:
            connection.close()


def wait_until(what: str, condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 60
    while not condition():
        if time.monotonic() > deadline:
            sys.exit(f"gave up waiting for {what}")
        time.sleep(0.02)


@contextmanager
def serving(program: Path, directory: Path, *arguments: str) -> Iterator[Server]:
    port, log = free_port(), directory / f"{program.name}.log"
    command = [str(program), str(directory / f"{program.name}.db"), f"127.0.0.1:{port}", *arguments]
    with log.open("wb") as output, subprocess.Popen(command, stdout=output, stderr=output) as process:
        try:
            server = Server(process, port, log)
            wait_until(program.name, lambda: server.call("/"))
            yield server
        finally:
            process.kill()


def order(shop: Server, number: int, item: str, card: str, cents: int) -> None:
    shop.call(f"/checkout/order-{number}/start", {"item": item, "card": card, "cents": cents})


def make_trouble(shop: Server, payments: Server) -> None:
    def outage(path: str, status: int, reason: str = "") -> None:
        payments.call("/outage", {"path": path, "status": status, "reason": reason})

    outage("/card/ken/charge", 503, "the card's bank does not answer")
    order(shop, 1001, "lamp", "ken", PRICES["lamp"])
    order(shop, 1002, "rug", "ken", PRICES["rug"])

    outage("/card/radia/refund", 422, "refunds are suspended during a review")
    order(shop, 1003, "desk", "radia", 54_000)
    shop.call("/checkout/order-1003/approval", {"granted": False})
    wait_until("a pause", lambda: "paused" in json.dumps(shop.call("/checkout/order-1003/status")).lower())
    outage("/card/radia/refund", 0)

    order(shop, 1004, "desk", "grace", 54_000)
    order(shop, 1005, "desk", "alan", 61_000)


def keep_ordering(shop: Server) -> None:
    for number in itertools.count(1006):
        item = random.choice(list(PRICES))
        order(shop, number, item, "stolen" if random.random() < 0.02 else random.choice(CARDS), PRICES[item])
        per_second = 8 + 3 * math.sin(time.monotonic() / 15)
        time.sleep(random.uniform(0.5, 1.5) / per_second)


def main(build: Path) -> None:
    examples, perdure = build / "examples/shop", build / "lib/cli/perdure"
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="perdure-shop-")))
        payments = stack.enter_context(serving(examples / "payments", directory))
        payments_url, console = f"http://127.0.0.1:{payments.port}", "127.0.0.1:0"
        shop = stack.enter_context(serving(examples / "shop", directory, payments_url, console))
        for item in [*PRICES, "desk"]:
            shop.call(f"/stock/{item}/restock", {"units": 1_000_000})
        make_trouble(shop, payments)
        journal = directory / "shop.db"
        link = subprocess.check_output([perdure, "admin", "--at", journal, "link"], text=True).strip()
        print(TOUR.format(link=link, perdure=perdure, journal=journal), flush=True)
        keep_ordering(shop)


if __name__ == "__main__":
    if len(sys.argv) != 2 or sys.argv[1].startswith("-"):
        sys.exit(__doc__)
    for stop in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        signal.signal(stop, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        main(Path(sys.argv[1]).resolve())
