{{- if not .Values.http.existingSecret }}
# Kubernetes fills in the Secret, so that the chart needs no random value. The account has no role and no pod.
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "trimtab.metadata" (list . (dict "suffix" "-token")) }}
automountServiceAccountToken: false
---
apiVersion: v1
kind: Secret
{{- $account := dict "kubernetes.io/service-account.name" (include "trimtab.token" .) }}
metadata: {{- include "trimtab.metadata" (list . (dict "suffix" "-token" "annotations" $account)) }}
type: kubernetes.io/service-account-token
{{- end }}
