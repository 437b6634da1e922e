queries: {JOBS: null}
counts: {renderer: 3}
steady: 600
