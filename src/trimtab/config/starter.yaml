# trimtab's settings. A line that is commented out shows an example; every key is described in
# docs/reference/configuration.md.
version: 2

proxmox:
  # Any nodes of the cluster. They are tried in turn, so list more than one.
  hosts: [pve1.example.net, pve2.example.net]
  user: $user
  token_id: $token_id
  # Holds the token's value and nothing else. token_secret_env names a variable instead.
  token_secret_file: $secret_file
  # Certificates are verified. For Proxmox's own, copy /etc/pve/pve-root-ca.pem from a node,
  # or list the SHA-256 fingerprints that `pvenode cert info` shows.
  # ca_file: pve-root-ca.pem
  # fingerprints: []

balance:
  # Any of memory, cpu and disk; or none, to move guests only for drains and rules.
  resources: [memory]
  # used: what guests really use. assigned: what they were given.
  mode: used
  # Points of load between the fullest and the emptiest node that are good enough.
  tolerance: 10

nodes:
  # Emptied, and kept empty.
  # maintenance: [pve3]
  # Nothing moves to or from these.
  # ignore: ["backup-*"]
  # Kept free for the host.
  # reserve: {default: {memory: 4GiB}}

guests:
  # VMIDs, ranges, names, tags or pools that stay where they are.
  # ignore: [100, "db-*", "tag:licensed"]
  # The guest that trimtab itself runs in, if its MAC address is hidden, as in Docker.
  # own: trimtab
  # Moving a container restarts it. One of always, drain and never.
  move_containers: drain

# Affinity, anti-affinity, node affinity, drain-only and ignore: docs/reference/rules.md.
# rules: [{name: dns, kind: anti-affinity, guests: ["dns-*"]}]

moves:
  parallel: 4
  parallel_per_node: 2
  # For each move, per second.
  # bandwidth: 200MiB

daemon:
  # `trimtab run` only reports what it would do. `apply` and `drain` are not affected.
  observe_only: true
  # The page and /metrics. Other addresses, and changes from the page, need a token: `openssl rand -hex 16`.
  # listen: 127.0.0.1:9480
  # Drains are neither counted nor held up.
  # moves_per_hour: 20
  # Only drains move anything in these. docs/reference/daemon.md has the other keys.
  # quiet_hours: [{days: [Mon, Tue, Wed, Thu, Fri], start: "8:00", hours: 10, timezone: Europe/Berlin}]
