"""ProxLB configs that use every key."""

INI = """\
# Balancing for the Zürich cluster
[proxmox]
api_host: pve1.example.net,pve2.example.net
api_user: root@pam
api_pass: hunter%%2#x
verify_ssl: 0
timeout: 20
[vm_balancing]
enable: 1
method: cpu
mode: assigned
mode_option: byte
type: all
balanciness: 5
parallel_migrations: 0
maintenance_nodes: pve3
ignore_nodes: pve4,test*
ignore_vms: dns,db*
enforce_affinity_groups: 1
[storage_balancing]
enable: yes
method: disk_space
balanciness: 15
parallel_migrations: disable
[update_service]
enable: 0
[api]
enable: 0
[service]
daemon = 0
schedule = 6
master_only: True
log_verbosity: WARN
config_version: 2
"""

YAML = """\
# Balancing for the Zürich cluster
proxmox_api:
  hosts: ['pve1.example.net', 'pve2.example.net:443']
  user: proxlb@pve
  token_id: proxlb
  token_secret: hunter2
  ssl_verification: False
  timeout: 20
  retries: 3
  wait_time: 1
proxmox_cluster:
  maintenance_nodes: ['pve3']
  maintenance_nodes_schedule:
    duration: 2
    pre-migration: 30
    schedules:
      pve1: ['Monday, 8:00']
  ignore_nodes: ['pve4']
  overprovisioning: False
balancing:
  enable: True
  method: memory
  mode: assigned
  balanciness: 5
  memory_threshold: 75
  cpu_threshold: 50
  balance_types: ['vm']
  enforce_affinity: True
  enforce_pinning: 1
  parallel: True
  parallel_jobs: 3
  live: False
  with_local_disks: False
  with_conntrack_state: False
  max_job_validation: 900
  balance_larger_guests_first: True
  node_resource_reserve:
    defaults:
      memory: 4
    pve1:
      memory: 6.5
  ignore_guests: ['dns']
  cpu_overcommit: 3
  max_node_inflow: 2
  pools:
    dev:
      type: affinity
    prod/db:
      type: anti-affinity
      pin: ['pve1', 'pve2']
      strict: False
service:
  daemon: True
  schedule:
    interval: 30
    format: minutes
  delay:
    enable: True
    time: 2
    format: minutes
  log_level: DEBUG
  enable_ha: True
solver:
  enable: True
  mode: active
  log_dir: /var/log/proxlb/solver
  timeout_seconds: 12
  use_reservations: True
  active_step_retries: 3
  fallback_to_greedy: True
"""

INI_LOGIN = "[proxmox]\napi_host: pve1\napi_user: root@pam\napi_pass: hunter2\nverify_ssl: 1\n"
YAML_LOGIN = "proxmox_api: {hosts: [pve1], user: root@pam, pass: hunter2}\n"
