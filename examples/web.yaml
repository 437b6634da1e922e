# A service that follows its traffic, with no code.
stack: shop
data:
  queries:
    REQUESTS: sum(rate(http_requests_total{service="storefront"}[2m]))
scaling:
  services:
    - name: storefront
      min_instances: 2
      max_instances: 20
      target:
        query: REQUESTS
        per_instance: 50 # requests a second
        up: {by: 6, every: 60}
        down: {after: 300, by: 2, every: 60}
        schedules:
          - {days: [Mon, Tue, Wed, Thu, Fri], start: "08:00", hours: 10, timezone: UTC, min_instances: 4}
