import pytest

from trimtab.cli.views.moves import move_line
from trimtab.execution.report import Outcome
from trimtab.model.plan import Move
from trimtab.text.say import say


@pytest.mark.parametrize(
    ("key", "name", "label"),
    [("shop/web-1", "web-1", "shop/web-1"), ("100", "db", "db (100)"), ("7", "", "7")],
)
def test_the_terminal_and_the_log_name_a_workload_alike(key, name, label):
    move = Move(workload=key, name=name, source="a", target="b")
    assert move_line("started", move).plain == f"started {label}  a -> b"
    assert f" {label} from a to b" in say(Outcome(move=move, state="failed").cause)
