queries: {m_opt_input_REQUESTS: 900, m_opt_target_query_LATENCY: 0.45}
counts: {api: 4}
steady: 180
