#!/usr/bin/env python3
"""usage: shop_test.py SHOP PAYMENTS    Orders from examples/shop while it is killed 30 times.

Customers repeat each request until they have a final answer. In the end every order is charged once or
refunded, and the stock, the sales and the nightly report all agree with what the customers were told.
"""

import http.client
import itertools
import json
import random
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

KILLS = 30
CUSTOMERS = 6
ANSWERS_BETWEEN_KILLS = 10
# Only a failure waits this long.
PATIENCE_SECONDS = 120
# Nobody restocks it after the start.
RARE, RARE_UNITS = "rare", 2
ITEMS = ["lamp", "desk", "lamp", "chair", RARE]
# What happens to an order, its price, and why it then fails if it does.
PLANS = {
    "small": (500, None),
    "approved": (20_000, None),
    "refused": (20_000, "not approved"),
    "stolen": (500, "card declined"),
    "cancelled": (20_000, "cancelled"),
    "cancelled late": (500, None),
    "small too": (700, None),
}


class UnixConnection(http.client.HTTPConnection):
    def __init__(self, path: Path) -> None:
        super().__init__("localhost")
        self.path = path

    def connect(self) -> None:
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.settimeout(PATIENCE_SECONDS)
        self.sock.connect(str(self.path))


def exchange(connection: http.client.HTTPConnection, path: str, body: object, key: str) -> tuple[int, Any]:
    """A GET if there is no body."""
    headers = {"Content-Type": "application/json"} | ({"Idempotency-Key": f'"{key}"'} if key else {})
    try:
        if body is None:
            connection.request("GET", path)
        else:
            connection.request("POST", path, json.dumps(body), headers)
        response = connection.getresponse()
        return response.status, json.loads(response.read())
    finally:
        connection.close()


class Shop:
    def __init__(self, program: str, directory: Path, payments: str) -> None:
        self.socket = directory / "shop.sock"
        self.command = [program, str(directory / "shop.db"), f"unix:{self.socket}", payments,
                        "", "* * * * * *"]
        self.process = subprocess.Popen(self.command)
        self.answers = threading.Semaphore(0)
        self.closing = threading.Event()

    def kill(self) -> None:
        status = self.process.poll()
        self.process.kill()
        self.process.wait()
        assert status is None, f"the shop ended by itself, with status {status}"

    def restart(self) -> None:
        self.kill()
        while self.answers.acquire(blocking=False):
            pass
        self.process = subprocess.Popen(self.command)

    def ask(self, path: str, body: object = None, key: str = "", pending: int = 202) -> tuple[int, Any]:
        """Repeats the request until its answer is final."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        last: object = None
        while time.monotonic() < deadline:
            try:
                status, answer = last = exchange(UnixConnection(self.socket), path, body, key)
                if status < 500 and status not in (pending, 202, 429):
                    self.answers.release()
                    return status, answer
            except (OSError, http.client.HTTPException) as error:
                last = error
            time.sleep(0.01)
        raise TimeoutError(f"{path} has no final answer: {last}")

    def get(self, path: str, body: object = None, key: str = "", pending: int = 202) -> Any:
        status, answer = self.ask(path, body, key, pending)
        assert status == 200, (path, status, answer)
        return answer


@dataclass
class Order:
    id: str
    item: str
    plan: str
    cents: int
    restocked: int | None = None
    failure: str | None = None


def restock(shop: Shop, order: Order) -> int:
    available: int = shop.get(f"/stock/{order.item}/restock", {"units": 1}, key=order.id)
    return available


def place(shop: Shop, number: int) -> Order:
    plan = list(PLANS)[number % len(PLANS)]
    order = Order(f"o{number}", ITEMS[number % len(ITEMS)], plan, PLANS[plan][0])
    if order.item != RARE:
        order.restocked = restock(shop, order)
    run = f"/checkout/{order.id}"
    card = "stolen" if plan == "stolen" else "ada"
    shop.get(f"{run}/start", {"item": order.item, "card": card, "cents": order.cents})
    # These fail if the run has ended already.
    if plan in ("approved", "refused"):
        shop.ask(f"{run}/approval", {"granted": plan == "approved"}, key="approval")
    if plan == "cancelled late":
        # So that some come while it ships.
        time.sleep(random.Random(number).uniform(0, 0.002))
    if plan.startswith("cancelled"):
        shop.ask(f"{run}/cancel", {})
    status, answer = shop.ask(f"{run}/result")
    assert status in (200, 422), (order, status, answer)
    order.failure = None if status == 200 else answer["detail"]
    return order


def order_through_kills(shop: Shop) -> list[Order]:
    numbers = itertools.count()

    def customer() -> list[Order]:
        orders = []
        while not shop.closing.is_set():
            orders.append(place(shop, next(numbers)))
        return orders

    dice = random.Random(1)
    with ThreadPoolExecutor(CUSTOMERS) as pool:
        customers = [pool.submit(customer) for _ in range(CUSTOMERS)]
        try:
            for _ in range(KILLS):
                for _ in range(ANSWERS_BETWEEN_KILLS):
                    if not shop.answers.acquire(timeout=PATIENCE_SECONDS):
                        raise TimeoutError([each.exception() for each in customers if each.done()])
                time.sleep(dice.uniform(0, 0.01))
                shop.restart()
        finally:
            shop.closing.set()
        return [order for each in customers for order in each.result()]


def check_outcome(order: Order) -> None:
    expected = [PLANS[order.plan][1]]
    expected += ["sold out"] if order.item == RARE else []
    expected += ["cancelled"] if order.plan == "cancelled late" else []
    if order.failure is None:
        assert None in expected, order
    else:
        assert any(reason is not None and reason in order.failure for reason in expected), order


def check_payments(payments: str, orders: list[Order]) -> None:
    lines = defaultdict(list)
    for card in ("ada", "stolen"):
        connection = http.client.HTTPConnection(payments, timeout=PATIENCE_SECONDS)
        for line in exchange(connection, f"/card/{card}/statement", {}, "")[1]:
            lines[line["order"]].append(line["cents"])
    for order in orders:
        charged = lines.pop(order.id, [])
        if order.failure is None:
            assert charged == [order.cents], (order, charged)
        elif order.failure == "not approved":
            assert charged == [order.cents, -order.cents], (order, charged)
        else:
            assert charged in ([], [order.cents, -order.cents]), (order, charged)
    assert not lines, lines


def check_books(shop: Shop, orders: list[Order]) -> None:
    shipped = [order for order in orders if order.failure is None]
    units = Counter(order.item for order in shipped)
    for order in orders:
        assert order.restocked is None or restock(shop, order) == order.restocked, order
    for item in set(ITEMS):
        stocked = RARE_UNITS if item == RARE else sum(order.item == item for order in orders)
        assert shop.get(f"/stock/{item}/available", {}) == stocked - units[item] >= 0, item

    sales = {"units": dict(units), "cents": sum(order.cents for order in shipped)}
    assert shop.get("/sales") == sales, (shop.get("/sales"), sales)
    due = datetime.fromtimestamp(int(time.time()) + 1, timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")
    assert shop.get(f"/report/nightly@{due}/result", pending=404) == sales


def run_shop(program: str, directory: Path, payments: str) -> None:
    shop = Shop(program, directory, f"http://{payments}")
    try:
        assert shop.get(f"/stock/{RARE}/restock", {"units": RARE_UNITS}, key="first") == RARE_UNITS
        assert shop.ask(f"/stock/{RARE}/restock", {"units": 99}, key="first")[0] == 422
        assert shop.ask(f"/stock/{RARE}/release", {})[0] == 404
        orders = order_through_kills(shop)
        assert {order.plan for order in orders} == set(PLANS)
        for order in orders:
            check_outcome(order)
        check_payments(payments, orders)
        check_books(shop, orders)
        shop.process.terminate()
        assert shop.process.wait(PATIENCE_SECONDS) == 0
        print(Counter(order.failure or "shipped" for order in orders))
    finally:
        shop.process.kill()
        shop.process.wait()


def main(shop: str, payments: str) -> None:
    with tempfile.TemporaryDirectory() as directory:
        command = [payments, f"{directory}/payments.db", "127.0.0.1:0"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                assert server.stdout is not None
                run_shop(shop, Path(directory), server.stdout.readline().split()[-1])
            finally:
                server.kill()


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(sys.argv[1], sys.argv[2])
