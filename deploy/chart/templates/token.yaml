{{- if not .Values.http.existingSecret }}
{{- range $suffix := ternary (list "-token") (list "-token" "-reader") (not (empty .Values.http.existingReadSecret)) }}
---
# Kubernetes fills in the Secret, so that the chart needs no random value. The account has no role and no pod.
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "trimtab.metadata" (list $ (dict "suffix" $suffix)) }}
automountServiceAccountToken: false
---
apiVersion: v1
kind: Secret
{{- $account := dict "kubernetes.io/service-account.name" (print (include "trimtab.name" $) $suffix) }}
metadata: {{- include "trimtab.metadata" (list $ (dict "suffix" $suffix "annotations" $account)) }}
type: kubernetes.io/service-account-token
{{- end }}
{{- end }}
