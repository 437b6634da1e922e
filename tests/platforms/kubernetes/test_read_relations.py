from tests.platforms.kubernetes.rows import NOW, ZONE, Rows, apart, near, spread, stamp, term
from trimtab.model.goal import Goal
from trimtab.planning.problems import open_problems


def test_anti_affinity_to_itself_is_a_plain_rule_that_cannot_be_relaxed():
    rows = Rows(*"abc")
    rows.add("web", "ab", apart(term("web")))
    [rule] = (each for each in rows.snapshot().rules if each.strict)
    assert (rule.is_plain, rule.topology, rule.relaxable, rows.open_to("web-0")) == (True, None, False, "c")


def test_anti_affinity_bars_both_sides_and_not_the_others_among_themselves():
    rows = Rows(a="1", b="1", c="2", d="3", e="4")
    rows.add("db", "a", apart(term("web", ZONE)))
    rows.add("web", "ccd")
    assert (rows.open_to("db-0"), rows.open_to("web-0")) == ("be", "de")


def test_anti_affinity_keeps_to_its_namespaces():
    for more, nodes in (
        ({}, "bc"),
        ({"namespaces": ["shop"]}, "c"),
        ({"namespaceSelector": {}}, "c"),
        ({"namespaceSelector": {"matchLabels": {"team": "x"}}}, "c"),
        ({"namespaceSelector": {"matchLabels": {"team": "y"}}}, "bc"),
        ({"namespaces": ["shop"], "labelSelector": None}, "bc"),
        ({"namespaces": ["shop"], "labelSelector": {}}, "c"),
    ):
        rows = Rows(*"abc")
        rows.extras["namespaces"] = {"shop": {"team": "x"}}
        rows.add("db", "a", apart(term("web", **more)))
        rows.add("web", "b", namespace="shop")
        assert rows.open_to("db-0") == nodes, more


def test_match_label_keys_narrow_a_term():
    rows = Rows(*"abc")
    rule = apart(term("web", matchLabelKeys=["track"]))
    rows.add("blue", "ab", rule, labels={"app": "web", "track": "blue"})
    rows.add("green", "c", rule, labels={"app": "web", "track": "green"})
    assert rows.open_to("blue-0") == "c"


def test_pods_that_are_no_workloads_still_repel():
    rows = Rows(*"abcd")
    rows.add("web", "a", apart(term("going")))
    rows.add("going", "b", deletionTimestamp=stamp(NOW))
    rows.add("daemon", "c", apart(term("web")), kind="DaemonSet")
    assert rows.open_to("web-0") == "d"


def test_pods_on_nodes_that_are_left_out_still_repel():
    rows = Rows(a="1", b="2", c="3")
    rows.node("m", {ZONE: "2", "node-role.kubernetes.io/control-plane": ""})
    rows.add("web", "am", apart(term("web", ZONE)))
    assert rows.open_to("web-0") == "c"


def test_anti_affinity_is_not_broken_on_a_node_without_the_label():
    rows = Rows("a", "b", c="1")
    rows.add("web", "aac", apart(term("web", ZONE)))
    assert open_problems(rows.snapshot(), Goal(balance=())) == []
    assert rows.open_to("web-0") == "b"


def test_affinity_needs_a_partner_that_matches_every_term():
    rows = Rows("e", a="1", b="1", c="2", d="3")
    fast = {"labelSelector": {"matchLabels": {"speed": "fast"}}, "topologyKey": ZONE}
    rows.add("web", "a", near(term("cache", ZONE), fast))
    rows.add("fast", "ac", labels={"app": "cache", "speed": "fast"})
    rows.add("cache", "d")
    assert rows.open_to("web-0") == "bc"


def test_affinity_that_no_rule_can_state_is_a_pin():
    rows = Rows(a="1", b="1", c="2")
    rows.add("flock", "aa", near(term("flock", ZONE)))
    rows.add("lonely", "a", near(term("nobody")))
    rows.add("client", "a", near(term("agent")))
    rows.add("agent", "ac", kind="DaemonSet")
    assert [rows.open_to(f"{app}-0") for app in ("flock", "lonely", "client")] == ["b", "", "c"]
    [heaped] = open_problems(rows.snapshot(), Goal(balance=()))  # it asks for one zone, not for one node
    assert heaped.rule == "default/Deployment/flock:heaped"


def test_spread_counts_the_domains_that_the_scheduler_counts():
    def open_to(**more):
        rows = Rows("e", a="1", b="1", c="2")
        rows.node("d", {ZONE: "3"}, taints=[{"key": "x", "effect": "NoSchedule"}])
        rows.add("web", "aac", spread(term("web", ZONE, **more)))
        return rows.open_to("web-0")

    assert open_to() == ""
    assert open_to(maxSkew=2) == "bc"
    assert open_to(nodeTaintsPolicy="Honor") == "bc"
    assert open_to(nodeTaintsPolicy="Honor", minDomains=3) == ""
    assert open_to(whenUnsatisfiable="ScheduleAnyway") == "ebc"


def test_spread_leaves_out_nodes_that_the_pod_does_not_select():
    for policy, nodes in (("Honor", "b"), ("Ignore", "")):
        rows = Rows(c="3")
        for name in "ab":
            rows.node(name, {ZONE: name, "pool": "x"})
        rows.add(
            "web",
            "aab",
            spread(term("web", ZONE, nodeAffinityPolicy=policy)) | {"nodeSelector": {"pool": "x"}},
        )
        assert rows.open_to("web-0") == nodes


def test_a_spread_of_other_pods_keeps_its_holder_in_its_domain():
    rows = Rows(a="1", b="1", c="2")
    rows.add("side", "a", spread(term("web", ZONE)))
    rows.add("web", "a")
    assert rows.open_to("side-0") == "b"
    rows.add("web", "a")
    assert rows.open_to("side-0") == ""
