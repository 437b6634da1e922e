# Rules in Python: alerts move a service, and the nodes follow what its pods request.
stack: batch
data:
  constants:
    CORES_PER_NODE: 8
    MAX_NODES: 6
    SETTLE_SECONDS: 120
  queries:
    CORES: sum(kube_pod_container_resource_requests{namespace="{{ stack }}", resource="cpu"})
  alerts:
    - alert: encoder_busy
      expr: avg(rate(process_cpu_seconds_total{job="encoder"}[2m])) > 0.8
      for: 1m
    - alert: encoder_idle
      expr: avg(rate(process_cpu_seconds_total{job="encoder"}[2m])) < 0.2
      for: 5m
scaling:
  nodes:
    - name: worker
      orchestrator: terraform
      min_instances: 1
      max_instances: "{{ MAX_NODES }}"
      scaling_rule: |
        if m_time_since_node_count_changed >= SETTLE_SECONDS:
            needed = ceil(CORES / CORES_PER_NODE)
            m_node_count = max(needed, m_node_count - 1)
  services:
    - name: encoder
      hosts: [worker]
      min_instances: 1
      max_instances: 40
      scaling_rule: |
        if encoder_busy:
            m_container_count += 2
        elif encoder_idle:
            m_container_count -= 1
