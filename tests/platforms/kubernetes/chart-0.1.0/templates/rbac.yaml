{{- $name := include "trimtab.name" . }}
{{- $surge := dig "kubernetes" "surge" false .Values.config }}
{{- $scaling := .Values.config.scaling }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "trimtab.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{- include "trimtab.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [nodes, pods, namespaces, persistentvolumeclaims, persistentvolumes, replicationcontrollers]
    verbs: [get, list]
  - {apiGroups: [apps], resources: [replicasets, statefulsets], verbs: [get, list]}
  - {apiGroups: [batch], resources: [jobs], verbs: [get, list]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [get, list]}
  - {apiGroups: [storage.k8s.io], resources: [csinodes], verbs: [get, list]}
  - {apiGroups: [metrics.k8s.io], resources: [nodes, pods], verbs: [list]}
  {{- if $surge }}
  - {apiGroups: [apps], resources: [deployments], verbs: [get, list]}
  - {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [list]}
  {{- end }}
  {{- if $scaling }}
  - {apiGroups: [apps], resources: [deployments, deployments/scale, statefulsets/scale], verbs: [get]}
  - {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [list]}
  {{- end }}
  {{- if not .Values.rbac.readOnly }}
  {{- if $scaling }}
  - {apiGroups: [apps], resources: [deployments/scale, statefulsets/scale], verbs: [patch]}
  {{- if or $scaling.terraform $scaling.occopus }}
  - {apiGroups: [""], resources: [nodes], verbs: [delete]}
  {{- end }}
  {{- end }}
  - {apiGroups: [""], resources: [pods/eviction, events], verbs: [create]}
  - {apiGroups: [""], resources: [nodes], verbs: [patch]}
  {{- if $surge }}
  - {apiGroups: [apps], resources: [deployments], verbs: [patch]}
  - {apiGroups: [""], resources: [pods], verbs: [patch]}
  {{- end }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels: {{- include "trimtab.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
{{- if not .Values.rbac.readOnly }}
{{- $leases := dig "kubernetes" "moving" "lease_namespace" "kube-system" .Values.config | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ $leases }}
  labels: {{- include "trimtab.labels" . | nindent 4 }}
rules:
  # RBAC cannot limit creation by name.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [trimtab-daemon, trimtab-command, trimtab-scaling, trimtab-steering]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: {{ $leases }}
  labels: {{- include "trimtab.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
{{- end }}
