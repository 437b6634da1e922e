apiVersion: v1
kind: ConfigMap
metadata: {{- include "trimtab.metadata" . | nindent 2 }}
data:
  trimtab.yaml: | {{- include "trimtab.config" . | nindent 4 }}
{{- if not .Values.http.existingSecret }}
{{- $stored := lookup "v1" "Secret" .Release.Namespace (include "trimtab.name" .) }}
---
apiVersion: v1
kind: Secret
metadata: {{- include "trimtab.metadata" . | nindent 2 }}
data:
  token: {{ dig "data" "token" (randAlphaNum 32 | b64enc) $stored | quote }}
{{- end }}
