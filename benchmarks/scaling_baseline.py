"""A round as Policy Keeper shapes it: one query after another, and a process for each rule.

It runs in a small process of its own, so that a fork is as cheap as can be. For each line of input it times a
round, and prints the seconds and the counts.
"""

import json
import math
import multiprocessing
import subprocess
import sys
import time
import urllib.request
from urllib.parse import urlencode

DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def forked(rule: str, variables: dict[str, object]) -> int:
    def evaluate() -> None:
        exec(rule, {"ceil": math.ceil}, variables)
        theirs.send(variables["m_container_count"])

    ours, theirs = multiprocessing.Pipe(duplex=False)
    (process := multiprocessing.get_context("fork").Process(target=evaluate)).start()
    theirs.close()
    process.join()
    return ours.recv()


def started(rule: str, variables: dict[str, object]) -> int:
    code = f"from math import ceil\nglobals().update({variables!r})\n{rule}\nprint(m_container_count)"
    return int(subprocess.check_output([sys.executable, "-c", code], stdin=subprocess.DEVNULL, timeout=60))


def one_round(url: str, entries: list[list[str]], method: str) -> list[int]:
    run, counts = {"fork": forked, "start": started}[method], []
    for name, query, rule in entries:
        with DIRECT.open(f"{url}/api/v1/query?{urlencode({'query': query})}", timeout=30) as page:
            value = float(json.load(page)["data"]["result"][0]["value"][1])
        counts.append(run(rule, {name: value, "m_container_count": 1}))
    return counts


if __name__ == "__main__":
    for line in sys.stdin:
        job, began = json.loads(line), time.perf_counter()
        counts = one_round(**job)
        print(json.dumps([time.perf_counter() - began, counts]), flush=True)
