queries: {CORES: 27}
alerts: [encoder_busy]
counts: {worker: 2, encoder: 12}
steady: 120
