# docs/kubernetes-deploy.md describes each value.
image:
  repository: ""  # required: where you pushed the image of deploy/Dockerfile
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

replicas: 1

# trimtab's own config. The chart adds the login, the state directory, the token and the webhook.
config:
  daemon:
    observe_only: true
  kubernetes:
    moving:
      lease_namespace: kube-system  # where one-off commands look unless told otherwise

rbac:
  readOnly: false

webhook:
  enabled: false
  port: 8443
  existingSecret: ""
  caBundle: ""
  annotations: {}

http:
  port: 9480
  existingSecret: ""

state:
  existingClaim: ""

resources:
  requests: {cpu: 100m, memory: 256Mi}
env: []
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
