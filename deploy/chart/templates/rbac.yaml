{{- $name := include "trimtab.name" . }}
{{- $surge := dig "kubernetes" "surge" false .Values.config }}
{{- $scaling := (include "trimtab.config" . | fromYaml).scaling }}
{{- $otherKinds := regexMatch `(?m)(^|[\s{,])["']?kind["']?\s*:` (values (.Values.policies | default dict) | join "\n") }}
{{- $account := include "trimtab.account" . }}
{{- if ne (toString (.Values.serviceAccount).create) "false" }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "trimtab.metadata" (list . (dict "name" $account "annotations" (.Values.serviceAccount).annotations)) }}
{{- end }}
{{- if ne (toString .Values.rbac.create) "false" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "trimtab.metadata" (list . (dict "namespace" "")) }}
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
  - {apiGroups: [apps], resources: [daemonsets], verbs: [get, list]}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [get, list]}
  {{- if $otherKinds }}
  # A policy names a kind, and only the cluster knows its resource.
  - {apiGroups: ["*"], resources: ["*/scale"], verbs: [get{{ if not .Values.rbac.readOnly }}, patch{{ end }}]}
  {{- end }}
  - {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [list]}
  {{- end }}
  {{- if eq (include "trimtab.certificate" .) "own" }}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [{{ $name }}]
    verbs: [get, patch]
  {{- end }}
  {{- if not .Values.rbac.readOnly }}
  {{- if $scaling }}
  - {apiGroups: [apps], resources: [deployments/scale, statefulsets/scale], verbs: [patch]}
  {{- if or $scaling.proxmox $scaling.terraform $scaling.occopus }}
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
metadata: {{- include "trimtab.metadata" (list . (dict "namespace" "")) }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ quote $account }}, namespace: {{ .Release.Namespace | quote }}}
{{- if not .Values.rbac.readOnly }}
{{- $leases := dig "kubernetes" "moving" "lease_namespace" "kube-system" .Values.config }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "trimtab.metadata" (list . (dict "namespace" $leases)) }}
rules:
  # RBAC cannot limit creation by name.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [trimtab-daemon, trimtab-command, trimtab-scaling, trimtab-steering, trimtab-roll, trimtab-problems, trimtab-pause, trimtab-groups]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "trimtab.metadata" (list . (dict "namespace" $leases)) }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ quote $account }}, namespace: {{ .Release.Namespace | quote }}}
{{- end }}
{{- end }}
