"""On a stand-in only."""

import pytest
import yaml

from trimtab.model.errors import Transient
from trimtab.model.scaling import Advice, AdvisorSample, AdvisorSetup, Metric

GOOD = {"valid": True, "phase": "production", "vm_number": 4, "reliability": 87.5, "error_msg": "no error"}


def test_what_it_is_told(serve, build):
    server = serve(lambda _: (200, '"OK"'))
    optimizer = build(optimizer={"url": f"{server.url}/optimizer"}).optimizer
    optimizer.start(AdvisorSetup({"action_lag": 2}, 1, 9, ("AVG_RR",), (Metric("delay", 1, 4),)))
    optimizer.learn(AdvisorSample(1700000000.5, 0, {"AVG_RR": 2.5}, {"delay": 3.0}))
    assert [each.path for each in server.requests] == ["/optimizer/init", "/optimizer/sample"]
    setup, sample = (yaml.safe_load(each.body) for each in server.requests)
    assert setup["constants"] == {
        "action_lag": 2,
        "min_vm_number": 1,
        "max_vm_number": 9,
        "input_metrics": [{"name": "AVG_RR"}],
        "target_metrics": [{"name": "delay", "min_threshold": 1, "max_threshold": 4}],
    }
    assert sample["sample"] == {
        "timestamp": "1700000000",
        "vm_number": 1,
        "input_metrics": [{"name": "AVG_RR", "value": 2.5}],
        "target_metrics": [{"name": "delay", "value": 3.0}],
    }


@pytest.mark.parametrize(
    ("reply", "advice"),
    [
        ((200, GOOD), Advice(True, 4, "production", 87.5)),
        ((200, GOOD | {"reliability": float("nan")}), Advice(True, 4, "production", 0)),
        ((400, {"valid": False, "error_msg": "no samples"}), Advice(False, 0, error="no samples")),
        ((200, {"valid": "False", "vm_number": 0}), Advice(False, 0, error="it gave no reason")),
        ((200, {"valid": True}), Advice(False, 0, error="it gave no reason")),
    ],
)
def test_its_advice(serve, build, reply, advice):
    assert build(optimizer={"url": serve(lambda _: reply).url}).optimizer.advice() == advice


@pytest.mark.parametrize("reply", [None, (500, "oops"), (200, "<html>"), (200, GOOD | {"vm_number": -1})])
def test_anything_else_is_no_advice(serve, build, reply):
    with pytest.raises(Transient, match="the optimizer"):
        build(optimizer={"url": serve(lambda _: reply).url}).optimizer.advice()
