queries: {REQUESTS: 420}
counts: {storefront: 5}
