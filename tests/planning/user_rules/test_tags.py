import pytest

from trimtab.planning.user_rules.tags import rule_of_tag

MEANINGS = {
    "affinity": "plb_include_x plb_affinity_x plb_affinity trimtab_affinity_x trimtab_soft_affinity_x",
    "anti-affinity": (
        "plb_exclude_x plb_antiaffinity_x plb_anti_affinity_x trimtab_anti_affinity_x trimtab_anti-affinity_x"
    ),
    "node-affinity": "plb_pin_a trimtab_pin_a trimtab_soft_pin_a trimtab_node-affinity_a",
    "drain-only": "trimtab_drain_only trimtab_drain-only",
    "ignore": "plb_ignore plb_ignore_vm trimtab_ignore",
}
NEAR_MISSES = {
    "plb_ignore": "plb-ignore plb.ignore plbignore pbl_ignore plb_ingore proxlb_ignore plb__ignore plb_ignor",
    "trimtab_ignore": "trimtab-ignore trimtab_ignroe trimtap_ignore trim-tab-ignore trimtab-ignored",
    "plb_anti_affinity_x": "plb_antiafinity_x plb_anti-affinity_x plb-anti-affinity-x plb_anit_affinity_x",
    "plb_affinity_x": "plb_afinity_x plb-include-x",
    "trimtab_pin_a": "trimtab-pin-a trimtab_pni_a trimtab_pinned_a",
    "trimtab_soft_pin_a": "trimtab-soft-pin-a",
}


@pytest.mark.parametrize("kind", MEANINGS)
def test_every_spelling(kind):
    for tag in MEANINGS[kind].split():
        rule = rule_of_tag(tag)
        assert (rule.name, rule.kind, rule.strict, rule.resembles) == (tag, kind, "soft" not in tag, None)
        assert rule.nodes == (("a",) if kind == "node-affinity" else ())


@pytest.mark.parametrize("meant", NEAR_MISSES)
def test_a_near_miss_holds_its_guest(meant):
    for tag in NEAR_MISSES[meant].split():
        assert (tag, rule_of_tag(tag).kind, rule_of_tag(tag).resembles) == (tag, "ignore", meant)


@pytest.mark.parametrize("tag", ["trimtab-drain-only", "trimtab_drainonly", "trimtab_nomove"])
def test_a_drain_may_still_move_the_guest_of(tag):
    assert rule_of_tag(tag).kind == "drain-only"


def test_ordinary_tags_are_not_caught():
    tags = "trimtab plb proxlb ignore ignore-backup prod nlb-ignore trimtab-server plb-ping plb_backup -"
    assert [tag for tag in tags.split() if rule_of_tag(tag)] == []
