import pytest

from tests.compat.proxlb.files import INI, INI_LOGIN, YAML, YAML_LOGIN
from trimtab.config.settings import Settings
from trimtab.model.errors import InputError

GIB = 2**30
AT_ONCE = {
    "sustain": 0,
    "aim": 1,
    "objective": "balance",
    "manual_cooldown": 0,
    "probation": 0,
    "rest": 0,
    "moves_per_hour": None,
}
BOTH = pytest.mark.parametrize("text", [INI, YAML], ids=["ini", "yaml"])


def noted(config):
    return [note.partition(": ")[0] for note in (*config.notes, *config.remarks)]


def test_every_ini_key_is_translated_or_reported(read):
    config = read(INI)
    assert (config.generation, config.once) == ("proxlb-1.0", True)
    assert config.settings == Settings(
        proxmox={
            "hosts": ["pve1.example.net", "pve2.example.net"],
            "user": "root@pam",
            "password": "hunter%2#x",
            "verify_tls": False,
            "timeout": 20,
        },
        balance={"resources": "cpu", "mode": "assigned", "tolerance": 5, "repair_pins": False},
        nodes={"maintenance": "pve3", "ignore": "pve4,test*"},
        guests={"ignore": "dns,*db*", "move_containers": "always"},
        moves={"parallel": 1},
        storage={"balance": True, "tolerance": 15},
        daemon={"interval": 6 * 3600, "master_only": True, "log_level": "warning", **AT_ONCE},
    )
    assert sorted(noted(config)) == [
        "[api] enable",
        "[service] config_version",
        "[update_service] enable",
        "[vm_balancing] enforce_affinity_groups",
        "[vm_balancing] ignore_nodes",
        "[vm_balancing] maintenance_nodes",
        "[vm_balancing] mode_option",
    ]


def test_every_yaml_key_is_translated_or_reported(read):
    config = read(YAML)
    assert (config.generation, config.once) == ("proxlb-2", False)
    window = {"nodes": "pve1", "days": "monday", "start": "08:00", "hours": 2, "lead_minutes": 30}
    assert config.settings == Settings(
        proxmox={
            "hosts": ["pve1.example.net", "pve2.example.net:443"],
            "token_id": "proxlb@pve!proxlb",
            "token_secret": "hunter2",
            "verify_tls": False,
            "timeout": 20,
            "retries": 2,
        },
        balance={"mode": "assigned", "tolerance": 5, "trigger": 75},
        nodes={
            "maintenance": "pve3",
            "maintenance_windows": [window],
            "ignore": "pve4",
            "reserve": {"default": {"memory": "4GiB"}, "pve1": {"memory": "6.5GiB"}},
            "overcommit": {"memory": 1, "cpu": 3},
        },
        guests={
            "ignore": "dns",
            "move_containers": "never",
            "pools": {
                "dev": {"rule": "affinity"},
                "prod/db": {"rule": "anti-affinity", "pin": "pve1,pve2", "strict": False},
            },
        },
        moves={"parallel": 3, "parallel_per_node": 3, "arrivals_per_node": 2, "timeout": 900}
        | dict.fromkeys(("live", "local_disks", "conntrack"), False),
        search={"seconds": 12},
        daemon={"interval": 1800, "delay": 120, "master_only": True, "log_level": "debug", **AT_ONCE},
    )
    assert {note.partition(": ")[0] for note in config.remarks if "no effect" in note} == {
        "proxmox_api.wait_time",
        "balancing.cpu_threshold",
        "balancing.balance_larger_guests_first",
        "solver.log_dir",
        "solver.active_step_retries",
        "solver.fallback_to_greedy",
    }
    assert len(set(noted(config))) == len(noted(config))
    assert [note.partition(": ")[0] for note in config.notes] == ["proxmox_cluster.overprovisioning"]


def test_a_yaml_file_with_only_a_login_moves_nothing(read):
    config = read(YAML_LOGIN)
    settings = config.settings
    assert not settings.moves.enabled
    assert (settings.guests.move_vms, settings.guests.move_containers) == ("never", "never")
    assert (settings.proxmox.timeout, settings.moves.parallel, settings.nodes.overcommit.memory) == (
        10,
        1,
        None,
    )
    assert {"balancing.enable", "balancing.balance_types"} <= set(noted(config))


def test_the_first_ini_files_move_vms_daily(read):
    config = read(INI_LOGIN + "[balancing]\nmethod: memory\nmaster_only: 1\n")
    guests, daemon = config.settings.guests, config.settings.daemon
    assert (config.generation, config.once) == ("proxlb-0.9", False)
    assert (guests.move_vms, guests.move_containers) == ("always", "never")
    assert (daemon.interval, daemon.master_only) == (86400, True)


@BOTH
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_file_saved_on_windows_reads_the_same(read, text, encoding):
    assert read(text.replace("\n", "\r\n").encode(encoding)) == read(text)


@BOTH
def test_letter_case_of_keys_and_words_does_not_matter(read, text):
    shouted = text
    for word in (
        "balancing",
        "method",
        "cpu\n",
        "memory\n",
        "assigned",
        "'vm'",
        "minutes",
        "service",
        "True",
    ):
        shouted = shouted.replace(word, word.upper())
    assert read(shouted).settings == read(text).settings


def test_blank_values_are_absent(read):
    blanks = "proxmox_cluster: {maintenance_nodes: [''], ignore_nodes: }\nbalancing:\n  method:\n  pools:\n"
    assert read(YAML_LOGIN + blanks) == read(YAML_LOGIN)
    assert read(INI_LOGIN + "[balancing]\nmethod:\nignore_vms =\n") == read(INI_LOGIN)


def test_a_repeated_yaml_key_keeps_its_later_value(read):
    config = read(YAML_LOGIN + "balancing:\n  balanciness: 5\n  balanciness: 7\n")
    assert config.settings.balance.tolerance == 7
    assert "line 4" in noted(config)


def test_an_unknown_key_is_reported_with_the_one_that_was_meant(read):
    notes = read(YAML_LOGIN + "balancing: {balancyness: 5}\nmeta: {a: b}").notes
    assert notes[-2].startswith("meta: has no effect")
    assert notes[-1].startswith("balancing.balancyness: has no effect") and notes[-1].endswith(
        "'balanciness'?"
    )


@pytest.mark.parametrize(
    ("written", "host"),
    [
        ("2001:db8::1:8443", "[2001:db8::1]:8443"),
        ("2001:db8::1", "[2001:db8::1]"),
        ("2001:db8::1:ab", "[2001:db8::1:ab]"),
        ("[2001:db8::1]:443", "[2001:db8::1]:443"),
    ],
)
def test_ipv6_hosts(read, written, host):
    assert read(YAML_LOGIN.replace("pve1", f"'{written}'")).settings.proxmox.hosts == (host,)


@pytest.mark.parametrize(
    ("text", "seconds", "generation", "once"),
    [
        (INI_LOGIN + "[service]\nschedule: 1", 3600, "proxlb-0.9", False),
        (YAML_LOGIN + "service: {schedule: 1}", 3600, "proxlb-1.1", True),
        (YAML_LOGIN + "service: {schedule: {interval: 2, format: minutes}}", 120, "proxlb-yaml", False),
        (YAML_LOGIN + "service: {schedule: {format: minutes}}", 720 * 60, "proxlb-yaml", False),
        (YAML_LOGIN + "service: {schedule: {format: minutes}, enable_ha: 0}", 720, "proxlb-2", False),
    ],
)
def test_schedules_keep_their_unit(read, text, seconds, generation, once):
    config = read(text)
    assert (config.settings.daemon.interval, config.generation, config.once) == (seconds, generation, once)


def test_a_useless_reserve_of_a_node_leaves_it_the_default(read):
    reserves = "{default: {memory: 2, cpu: 1}, a: {memory: lots}, b: {memory: -1}, c: {memory: 0}, d: 4}"
    config = read(YAML_LOGIN + f"balancing: {{node_resource_reserve: {reserves}}}")
    assert {name: one.memory for name, one in config.settings.nodes.reserve.items()} == {"default": 2 * GIB}
    assert {f"balancing.node_resource_reserve.{key}" for key in ("a", "b", "d", "default.cpu")} <= set(
        noted(config)
    )


def test_a_maintenance_schedule_may_be_all_lead_and_skips_bad_entries(read):
    schedule = "{pre-migration: 90, schedules: {a: ['MONDAY,0:30', 'Montag, 8:00', 'Friday, 25:00']}}"
    config = read(YAML_LOGIN + f"proxmox_cluster: {{maintenance_nodes_schedule: {schedule}}}")
    [window] = config.settings.nodes.maintenance_windows
    assert (window.days, window.start, window.hours, window.lead_minutes) == (("sunday",), "23:00", 1.5, 0)
    assert noted(config).count("proxmox_cluster.maintenance_nodes_schedule.schedules.a") == 2


@pytest.mark.parametrize("form", ["psi: {nodes: LIMITS, guests: LIMITS}", "psi_thresholds: LIMITS"])
def test_pressure_limits_are_those_of_the_method(read, form):
    limits = "{cpu: {pressure_full: 1, pressure_some: 2, pressure_spikes: 3}, disk: {pressure_full: 9}}"
    text = YAML_LOGIN + f"balancing: {{mode: psi, method: cpu, {form.replace('LIMITS', limits)}}}"
    expected = {"cpu": {"full": 1, "some": 2, "spikes": 3}}
    assert read(text).settings.balance.pressure.model_dump() == {"nodes": expected, "guests": expected}


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("balancing: {enable: true}", "proxmox_api: is required"),
        (
            YAML_LOGIN.replace("}", ", token_id: t, token_secret: hunter2}"),
            "proxmox_api.pass: cannot go with",
        ),
        (
            YAML_LOGIN.replace("pass", "token_id: a@b!hunter2, token_secret"),
            "proxmox_api.token_id: should be",
        ),
        (YAML_LOGIN.replace("hunter2", "*hunter2"), "line 1: not valid YAML"),
        (YAML_LOGIN.replace("hunter2", "[hunter2]"), "proxmox_api.pass: should be a valid string"),
        (YAML_LOGIN.replace("pve1", "'root:hunter2@pve1'"), "proxmox_api.hosts[0]: should be HOST"),
        (YAML_LOGIN + "balancing: {enable: maybe}", "balancing.enable: should be a valid boolean"),
        (YAML_LOGIN + "balancing: {enable: 1, Enable: 0}", "balancing.enable: is set twice"),
        (YAML_LOGIN + "balancing: {balance_types: [vms]}", "balancing.balance_types: should list vm"),
        (YAML_LOGIN + "balancing: {mode: psi}", "balancing.psi: mode is psi, which needs limits"),
        (YAML_LOGIN + "balancing: true", "balancing: should be a mapping"),
        (YAML_LOGIN + "service: {schedule: {format: days}}", "service.schedule.format: should be hours or"),
        (INI_LOGIN.replace("api_pass: ", ""), "line 4: should be 'key: value'"),
        (INI_LOGIN.replace("hunter2", ""), "[proxmox] api_pass: is required"),
        (INI_LOGIN.replace("api_pass", "  api_pass"), "[proxmox] api_user: the next line is indented"),
        ("api_pass: hunter2\n" + INI_LOGIN, "line 1: comes before the first [section]"),
        (INI_LOGIN + "api_pass: hunter2", "line 6: repeats an earlier key"),
        (
            INI_LOGIN + "[balancing]\nbalanciness: 5 # points",
            "[balancing] balanciness: should be a valid number",
        ),
        (INI_LOGIN + "[storage_balancing]\nenable: 1\nmethod: disk_io", "method: should be disk_space"),
        (INI.encode("cp1252"), "save the file as UTF-8"),
        (INI.encode("utf-16"), "save the file as UTF-8"),
        (INI_LOGIN + "#" * 2**20, "larger than the limit of 1 MiB"),
        (INI_LOGIN + "x\n" * 100_000, "limit of 5,000 lines"),
        (INI_LOGIN + "x" + " " * 500_000 + "x", "limit of 200 spaces"),
        (YAML_LOGIN + "a: " + "[" * 10_000, "deeper than the limit of 20"),
    ],
    ids=lambda value: value[-40:],
)
def test_a_mistake_is_named_and_the_secret_is_not(read, text, said):
    with pytest.raises(InputError) as caught:
        read(text)
    assert said in str(caught.value)
    assert "hunter2" not in str(caught.value)


def test_a_password_that_slipped_into_a_key_is_not_reported(read):
    config = read(INI_LOGIN + "api_pass hunter2:x\n")
    assert "no plain word" in config.notes[-1]
    assert "hunter2" not in str(config.notes)


@pytest.mark.parametrize("written", ['"dns"', "dns # keep"])
def test_quotes_and_comments_in_an_ini_value_are_pointed_out(read, written):
    assert (
        read(INI_LOGIN + f"[balancing]\nignore_vms: {written}")
        .notes[0]
        .startswith("[balancing] ignore_vms: quotes")
    )
    with pytest.raises(InputError, match=r"\[balancing\] type: quotes"):
        read(INI_LOGIN + f"[balancing]\ntype: {written}")
