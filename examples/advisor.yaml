# Thresholds scale the nodes until the advisor has learnt how latency follows the load.
stack: api
data:
  constants:
    m_opt_init_training_samples_required: 300
    m_opt_init_max_downscale_delta: 1
  queries:
    m_opt_input_REQUESTS: sum(rate(http_requests_total{service="api"}[1m]))
    m_opt_target_query_LATENCY: >-
      histogram_quantile(0.9, sum by (le) (rate(http_request_duration_seconds_bucket{service="api"}[1m])))
    m_opt_target_minth_LATENCY: 0.1
    m_opt_target_maxth_LATENCY: 0.3
scaling:
  nodes:
    - name: api
      orchestrator: terraform
      min_instances: 2
      max_instances: 12
      scaling_rule: |
        advice = m_opt_advice()
        if advice["valid"] and advice["reliability"] >= 70:
            m_node_count = advice["vm_number"]
        elif m_time_since_node_count_changed >= 180:
            if m_opt_target_query_LATENCY > m_opt_target_maxth_LATENCY:
                m_node_count += 1
            elif m_opt_target_query_LATENCY < m_opt_target_minth_LATENCY:
                m_node_count -= 1
