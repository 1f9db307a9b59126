#!/usr/bin/env python3
"""usage: packaging_test.py SOURCE_ROOT UNIT PERDURE    Checks the systemd unit and the alert rules."""

import json
import re
import shlex
import subprocess
import sys
import tempfile
import unittest
import urllib.request
from pathlib import Path

ROOT, UNIT, PERDURE = (Path(argument).resolve() for argument in sys.argv[1:4])
RULES = ROOT / "packaging/alerts.yml"
ALERTS = re.findall(r"alert: (\w+)", RULES.read_text())

# For each alert, series that must raise it, in promtool's notation with a sample each minute.
TROUBLE = {
    "PerdureDown": {"up": "0x30"},
    "PerdureStoreFull": {"perdure_store_bytes": "101x30"},
    "PerdureStoreFilling": {"perdure_store_bytes": "85x30"},
    "PerdureSlowCommits": {"perdure_commit_seconds_total": "0+20x30"},
    "PerdureOverloaded": {"perdure_shed_messages_total": "0+5x30"},
    "PerdureBacklog": {"perdure_memory_bytes": "25x30"},
    "PerdureStalls": {"perdure_stalls_total": "0+1x30"},
    "PerdureDeliveryHeld": {"perdure_held_deliveries": "1x30"},
    "PerdureDeliveryStuck": {'perdure_stuck_oldest_seconds{subject="timer"}': "0+60x30"},
    "PerdureActorFailing": {'perdure_stuck{subject="actor"}': "1x30"},
    "PerdureRunStuck": {'perdure_stuck_oldest_seconds{subject="run"}': "0+60x30"},
    "PerdureProjectionStuck": {'perdure_stuck{subject="projection"}': "1x30"},
    "PerdureReaderBehind": {"perdure_oldest_unread_seconds": "4000x30"},
    "PerdureDeadLetters": {'perdure_stuck{subject="dead-letter"}': "3x30"},
    "PerdurePeerStoreChanged": {"perdure_changed_peers": "1x30"},
    "PerdureViewIncomplete": {"perdure_stuck_gaps": "1x30"},
}
HEALTH = {name: "0x30" for series in TROUBLE.values() for name in series} | {
    "up": "1x30",
    "perdure_store_bytes": "50x30",
    "perdure_store_limit_bytes": "100x30",
    "perdure_commits_total": "0+100x30",
    "perdure_commit_seconds_total": "0+1x30",
    "perdure_memory_limit_bytes": "100x30",
}


def scenario(changes: dict[str, str], firing: list[str]) -> dict[str, object]:
    def labelled(name: str) -> str:
        labels = 'job="perdure",instance="a"'
        return name.replace("{", "{" + labels + ",") if "{" in name else name + "{" + labels + "}"

    return {
        "interval": "1m",
        "input_series": [{"series": labelled(name), "values": values}
                         for name, values in (HEALTH | changes).items()],
        "promql_expr_test": [{
            "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
            "eval_time": "25m",
            "exp_samples": [{"labels": f'{{alertname="{name}"}}', "value": 1} for name in firing],
        }],
    }


class Packaging(unittest.TestCase):
    def setUp(self) -> None:
        self.scratch = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.unit = re.sub(r"ExecStart=\S+", f"ExecStart={PERDURE}", UNIT.read_text())

    def test_each_alert_fires_on_its_trouble_and_no_other(self) -> None:
        subprocess.run(["promtool", "check", "rules", RULES], check=True)
        self.assertEqual(list(TROUBLE), ALERTS)
        also = {"PerdureStoreFull": ["PerdureStoreFilling"]}
        tests = [scenario(series, [name, *also.get(name, [])]) for name, series in TROUBLE.items()]
        tests += [scenario({}, []), scenario({"perdure_store_limit_bytes": "0x30"}, [])]
        (self.scratch / "tests.yml").write_text(json.dumps({"rule_files": [str(RULES)], "tests": tests}))
        subprocess.run(["promtool", "test", "rules", self.scratch / "tests.yml"], check=True)

    def test_each_alert_is_in_the_runbook(self) -> None:
        runbook = (ROOT / "docs/operations.md").read_text()
        self.assertEqual(re.findall(r"^\| `(Perdure\w+)`", runbook, re.M), ALERTS)

    def test_systemd_accepts_the_unit(self) -> None:
        unit = self.scratch / UNIT.name
        unit.write_text(self.unit)
        verified = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
        self.assertEqual((verified.returncode, UNIT.name in verified.stderr), (0, False), verified.stderr)

    def test_the_units_command_serves_what_the_alerts_read_and_stops_in_order(self) -> None:
        line = re.findall(r"^ExecStart=(.*)", self.unit, re.M)[0]
        line = line.replace("${STATE_DIRECTORY}", str(self.scratch)).replace(":7070", ":0")
        command = [*shlex.split(line), "--listen", "127.0.0.1:0"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as broker:
            try:
                assert broker.stdout is not None
                self.assertIn("ready\n", broker.stdout)
                url, token = ((self.scratch / "journal" / name).read_text().strip()
                              for name in ("admin.url", "admin-read.token"))
                request = urllib.request.Request(url + "/metrics", None, {"Authorization": "Bearer " + token})
                with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
                    served = {line.split(" ")[0] for line in response.read().decode().splitlines()}
            finally:
                broker.terminate()
        self.assertEqual(broker.returncode, 0)
        self.assertEqual(set(HEALTH) - served, {"up"})


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
