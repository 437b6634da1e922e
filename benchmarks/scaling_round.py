"""Times a round of 200 rules on a real Prometheus, beside a baseline that starts a process for each rule."""

import argparse
import json
import logging
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

from plans import header, row

from tests.platforms.kubernetes.bed.waiting import wait_until
from tests.support.prometheus import exporter, running_prometheus
from trimtab.app.autoscaler import open_scaler
from trimtab.config.settings import Settings

QUERY = 'sum(last_over_time(load{service="s%d"}[1h]))'  # a late scrape must not leave it empty
RULE = """\
if NAME is not None:
    needed = ceil(NAME / 20)
    if needed > m_container_count or needed < m_container_count - 2:
        m_container_count = needed
"""
BASELINES = {"start": "Baseline, a new interpreter for each rule", "fork": "Baseline, a fork for each rule"}


def measure(rules: int, rounds: int, folder: Path, stack: ExitStack) -> dict[str, list[float]]:
    """The contenders take turns, and must agree on every count."""
    series = {f'load{{service="s{n}",pod="{pod}"}}': 10 + n for n in range(rules) for pod in range(5)}
    source, prometheus = (
        stack.enter_context(exporter(**series)),
        stack.enter_context(running_prometheus(folder)),
    )
    entries = [(f"Q{n}", QUERY % n, RULE.replace("NAME", f"Q{n}")) for n in range(rules)]
    data = {"sources": [source.host], "constants": {"m_dryrun": ["k8s"]}}
    data["queries"] = {name: query for name, query, _ in entries}
    limits = {"min_instances": 1, "max_instances": 100_000}
    services = [{"name": name.lower(), "scaling_rule": rule, **limits} for name, _, rule in entries]
    (policy := folder / "policy.yaml").write_text(
        json.dumps({"data": data, "scaling": {"services": services}})
    )
    scaling = {"policies": [policy], "prometheus": prometheus.settings}
    settings = Settings(state_dir=folder / "state", scaling=scaling)
    scaler = stack.enter_context(open_scaler(settings, lambda event: None, beside_daemon=False)).scaler
    scaler.tick()
    wait_until(lambda: prometheus.data("query", query="load")["result"])
    source.values.clear()  # scraping them four times a second would be timed too
    command = [sys.executable, Path(__file__).with_name("scaling_baseline.py")]
    baseline = stack.enter_context(
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    )
    seconds = defaultdict(list)
    for _ in range(rounds):
        began = time.perf_counter()
        scaler.tick()
        seconds["trimtab"].append(time.perf_counter() - began)
        ours = [record.decision.count for record in scaler.overview().latest]
        for method, title in BASELINES.items():
            job = {"url": prometheus.settings["url"], "entries": entries, "method": method}
            print(json.dumps(job), file=baseline.stdin, flush=True)
            took, theirs = json.loads(baseline.stdout.readline())
            if ours != theirs:
                pairs = zip(scaler.overview().latest, theirs, strict=True)
                odd = [one.decision for one, count in pairs if one.decision.count != count]
                raise SystemExit(f"the counts differ: {odd}")
            seconds[title].append(took)
        print(", ".join(f"{times[-1]:.2f} s" for times in seconds.values()), file=sys.stderr)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rules", type=int, default=200)
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    logging.getLogger("trimtab").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        seconds = measure(arguments.rules, arguments.rounds, Path(folder), stack)
    header("Round", "Median", "Range", "trimtab's share")
    for title, times in seconds.items():
        share = statistics.median(seconds["trimtab"]) / (median := statistics.median(times))
        row(title, f"{median:.2f} s", f"{min(times):.2f} to {max(times):.2f} s", f"{share:.2f}")
    print(f"\n{os.cpu_count()} cores, under a load of {os.getloadavg()[0]:.0f}")


if __name__ == "__main__":
    main()
