apiVersion: v1
kind: Service
metadata: {{- include "trimtab.metadata" . | nindent 2 }}
spec:
  selector: {{- include "trimtab.selector" . | nindent 4 }}
  ports:
    - {name: http, port: {{ .Values.http.port }}, targetPort: http}
    {{- if .Values.webhook.enabled }}
    - {name: webhook, port: {{ .Values.webhook.port }}, targetPort: webhook}
    {{- end }}
