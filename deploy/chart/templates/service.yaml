apiVersion: v1
kind: Service
metadata: {{- include "trimtab.metadata" (list . (dict "annotations" (.Values.service).annotations)) }}
spec:
  {{- with (.Values.service).ipFamilyPolicy }}
  ipFamilyPolicy: {{ . }}
  {{- end }}
  selector: {{- include "trimtab.selector" . | nindent 4 }}
  ports:
    - {name: http, port: {{ .Values.http.port }}, targetPort: http}
    {{- if include "trimtab.certificate" . }}
    - {name: webhook, port: {{ .Values.webhook.port }}, targetPort: webhook}
    {{- end }}
{{- if (.Values.serviceMonitor).enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- include "trimtab.metadata" (list . (dict "labels" .Values.serviceMonitor.labels)) }}
spec:
  selector:
    matchLabels: {{- include "trimtab.selector" . | nindent 6 }}
  endpoints:
    - port: http
      authorization:
        credentials: {name: {{ include "trimtab.reader" . | default (include "trimtab.token" .) | quote }}, key: token}
      {{- with .Values.serviceMonitor.interval }}
      interval: {{ quote . }}
      {{- end }}
{{- end }}
