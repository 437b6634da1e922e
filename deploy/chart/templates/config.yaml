apiVersion: v1
kind: ConfigMap
metadata: {{- include "trimtab.metadata" (list . dict) }}
data:
  trimtab.yaml: | {{- include "trimtab.config" . | nindent 4 }}
{{- if .Values.policies }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "trimtab.metadata" (list . (dict "suffix" "-policies")) }}
data: {{- toYaml .Values.policies | nindent 2 }}
{{- end }}
