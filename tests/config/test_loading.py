from pathlib import Path

import pytest

from trimtab.app.config import find_config, load_config, overridden
from trimtab.config.override import Override
from trimtab.config.settings import Settings
from trimtab.model.errors import InputError
from trimtab.model.goal import Goal

SMALLEST = 'proxmox: {hosts: ["127.0.0.1:8006"], user: root@pam, password: demo, verify_tls: false}\n'
GIB = 2**30


def test_the_smallest_file_balances_used_memory_within_ten_points(load):
    settings = load(SMALLEST)
    assert settings.proxmox.hosts == ("127.0.0.1:8006",)
    assert settings.proxmox.verify_tls is False
    assert settings.goal() == Goal(balance=("memory",), mode="used", tolerance=10, failover=0)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(load, encoding):
    text = f"# Zürich\n{SMALLEST}balance:\n  tolerance: 5\n"
    assert load(text.replace("\n", "\r\n").encode(encoding)) == load(text)


def test_a_file_in_another_encoding_is_refused(refusal):
    assert "UTF-8" in refusal("# Zürich\n".encode("cp1252"))


def test_blank_values_are_absent(load):
    assert (
        load("balance:\n  mode: ''\n  tolerance:\nnodes:\n  ignore: ['']\n  reserve: {a: }\nmoves: ~")
        == Settings()
    )
    assert load("# nothing yet\n") == Settings()


@pytest.mark.parametrize(
    ("written", "names"),
    [("a", ("a",)), ("a, b", ("a", "b")), ("[0100, no, ' c ']", ("0100", "no", "c")), ("100", ("100",))],
)
def test_a_list_may_be_one_string_and_its_names_stay_text(load, written, names):
    assert load(f"guests:\n  ignore: {written}").guests.ignore == names


@pytest.mark.parametrize("written", ["none", "None", "[]"])
def test_balancing_can_be_turned_off(load, written):
    assert load(f"balance: {{resources: {written}}}").goal().balance == ()


@pytest.mark.parametrize(
    ("written", "size"),
    [
        ("4GiB", 4 * GIB),
        ("1.5 gib", 1.5 * GIB),
        ("4G", 4 * GIB),
        ("4Gi", 4 * GIB),
        ("4GB", 4e9),
        (GIB, GIB),
        (0, 0),
    ],
)
def test_sizes_take_units(load, written, size):
    assert (
        load(f"nodes: {{reserve: {{default: {{memory: {written}}}}}}}").nodes.reserve["default"].memory
        == size
    )


@pytest.mark.parametrize(("written", "rate"), [("100MiB/s", 100 * 2**20), ("1Gbit", 125e6), ("0", None)])
def test_bandwidth_is_a_size_per_second(load, written, rate):
    assert load(f"moves:\n  bandwidth: {written}").moves.bandwidth == rate


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("nodes: {reserve: {a: {memory: 4}}}", "nodes.reserve.a.memory: needs a unit"),
        ("nodes: {reserve: {a: {memory: '4,5GiB'}}}", "nodes.reserve.a.memory: should be a size"),
        ("moves: {bandwidth: 102400}", "moves.bandwidth: needs a unit"),
        ("moves: {bandwidth: 10B}", "moves.bandwidth: should be at least 1KiB"),
        ("moves: {parallel: 0}", "moves.parallel: should be greater than or equal to 1"),
        ("moves: {parallel: yes}", "moves.parallel: should be a valid integer"),
        ("balance: {tolerance: nan}", "balance.tolerance: should be"),
        ("balance: {mode: free}", "balance.mode: should be 'used' or 'assigned'"),
        ("balance: {tolerence: 5}", "balance.tolerence: unknown key; did you mean 'tolerance'?"),
        (
            "guests: {pools: {db: {strickt: no}}}",
            "guests.pools.db.strickt: unknown key; did you mean 'strict'?",
        ),
        ("balance: {tolerance:5}", "line 1: an entry inside {...} lacks ': '"),
        ("balance:\n  mode: used\n\n  mode: assigned", "line 4: the key 'mode' is already set on line 2"),
        ("balance:\n\tmode: used", "line 2: not valid YAML"),
        ("failover: -1", "failover: should be greater than or equal to 0"),
        ("failover: 0\n---\nfailover: 1", "line 2: not valid YAML"),
        ("- a", "the file: should be a mapping"),
        ("version: 3\nnovelty: 1", "version: is 3, and this trimtab reads up to 2"),
    ],
)
def test_a_mistake_is_named_by_key_or_line(refusal, content, said):
    assert refusal(content).startswith(said)


def test_anchors_and_merges_work(load):
    reserve = load(
        "nodes:\n  reserve:\n    a: &big {memory: 8GiB, cpu: 1}\n    b: {<<: *big, cpu: 2}"
    ).nodes.reserve
    assert (reserve["b"].memory, reserve["b"].cpu) == (8 * GIB, 2)


LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("#" * (2**20 + 1), "larger than the limit of 1 MiB"),
        ("a: " + "[" * 100_000, "deeper than the limit of 20"),
        (LAUGHS, "limit of 50,000 values"),
        ("a: &a [*a]", "refers to the value that holds it"),
    ],
    ids=["size", "nesting", "aliases", "loop"],
)
def test_input_past_a_limit_is_refused(refusal, content, said):
    assert said in refusal(content)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"gone\.yaml: cannot be read: No such file"):
        load_config(tmp_path / "gone.yaml")


def test_the_state_directory_is_relative_to_the_config(load, tmp_path):
    assert load("state_dir: state").state_dir == tmp_path / "state"


def test_the_flag_comes_before_the_variable_and_that_before_the_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "trimtab.yaml").touch()
    monkeypatch.setenv("TRIMTAB_CONFIG", "named.yaml")
    assert find_config(Path("given.yaml")) == Path("given.yaml")
    assert find_config(None) == Path("named.yaml")
    monkeypatch.delenv("TRIMTAB_CONFIG")
    assert find_config(None) == Path("trimtab.yaml")


def test_a_closed_working_directory_is_passed_over_and_a_closed_etc_is_not(monkeypatch):
    def closed(_):  # modes do not stop root
        raise PermissionError

    monkeypatch.delenv("TRIMTAB_CONFIG", raising=False)
    with monkeypatch.context() as patch:
        patch.setattr(Path, "exists", closed)
        found = find_config(None)
    assert found == Path("/etc/trimtab/trimtab.yaml")


def test_flags_replace_single_settings_and_add_to_lists(load):
    settings = overridden(
        load("balance: {mode: assigned, tolerance: 20}\nsearch: {drain: a}"),
        [
            Override("--tolerance", "balance.tolerance", "5"),
            Override("--balance", "balance.resources", "cpu,memory"),
            Override("--drain", "search.drain", ["b", "a"]),
        ],
    )
    assert settings.goal() == Goal(balance=("cpu", "memory"), mode="assigned", tolerance=5, drain=("a", "b"))


def test_a_bad_flag_is_named():
    with pytest.raises(InputError, match=r"^--bandwidth: moves\.bandwidth: needs a unit"):
        overridden(Settings(), [Override("--bandwidth", "moves.bandwidth", "100")])


def test_a_topology_that_is_no_label_is_refused(refusal):
    text = "nodes: {labels: {a: {rack: one}}}\nguests: {pools: {db: {rule: apart, topology: rakc}}}"
    assert "guests.pools.db.topology is no label under nodes.labels; did you mean 'rack'?" in refusal(text)
