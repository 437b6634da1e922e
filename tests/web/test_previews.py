"""The preview of a drain states neither its own assumption nor what it has not tried."""

from tests.support.causes import kinds
from tests.support.simulated import vm
from tests.support.unattended import crowd
from trimtab.model.kinds.claims import Assumed
from trimtab.model.kinds.planning import Held, Wrong


def test_it_claims_nothing_of_a_spread_that_a_later_plan_would_mend(attended):
    one = attended("a b c", vm(100, "a", 1), *crowd("b", 4, 10, first=200))
    one.order("nodes/a/preview-drain")
    plan = one.get(f"plans/{one.plan('drain')['id']}")["plan"]
    [[move]], [left] = plan["waves"], plan["unresolved"]
    assert kinds(move["cause"]) == [Assumed.TO_BE_DRAINED]
    assert (left["proven"], kinds(left["cause"])) == (False, [Wrong.IMBALANCE, Held.NOT_NEEDED_FOR_DRAIN])
