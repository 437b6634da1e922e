"""A replay's report in a browser."""

import json

import pytest

from tests.support.command import trimtab_in_process
from tests.web.browsing import PHONE, shoot


@pytest.mark.page
def test_a_report_fits_a_phone(browser, tmp_path):
    nodes = [{"name": name, "capacity": {"memory": 100}} for name in "ab"]
    workloads = [{"id": key, "node": "a"} for key in "12"]
    snapshot, usage, report = (tmp_path / name for name in ("cluster.json", "usage.csv", "report.html"))
    snapshot.write_text(json.dumps({"format": "trimtab-snapshot/1", "nodes": nodes, "workloads": workloads}))
    rows = (f"{1_767_571_200 + 300 * step},{key},48" for step in range(12) for key in "12")
    usage.write_text("\n".join(["time,workload,memory", *rows]))
    tried = ("--try", "daemon.objective=balance balance.tolerance=20")
    trimtab_in_process(
        "replay", "balancing", "--snapshot", snapshot, "--usage", usage, "--report", report, *tried
    )
    with browser.new_page(viewport=PHONE) as page:
        page.goto(report.as_uri())
        assert page.get_by_role("term").first.is_visible()
        shoot(page, "replay-report")
