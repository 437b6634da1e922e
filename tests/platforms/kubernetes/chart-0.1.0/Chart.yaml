apiVersion: v2
name: trimtab
description: Rebalances and drains Kubernetes by real usage, with pods landing where planned
type: application
version: 0.1.0
appVersion: 0.1.0
