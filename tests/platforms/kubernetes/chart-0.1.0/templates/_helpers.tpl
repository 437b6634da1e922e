{{- define "trimtab.name" -}}
{{ ternary .Release.Name (printf "%s-trimtab" .Release.Name) (contains "trimtab" .Release.Name) | trunc 54 | trimSuffix "-" }}
{{- end }}

{{- define "trimtab.selector" -}}
app.kubernetes.io/name: trimtab
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "trimtab.labels" -}}
{{ include "trimtab.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "trimtab.metadata" -}}
name: {{ include "trimtab.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels: {{- include "trimtab.labels" . | nindent 2 }}
{{- end }}

{{- define "trimtab.config" -}}
{{- $own := dict "state_dir" "/var/lib/trimtab" "daemon" (dict "listen_token_env" "TRIMTAB_LISTEN_TOKEN") "kubernetes" (dict "in_cluster" true) }}
{{- if .Values.webhook.enabled }}
{{- $webhook := dict "listen" (printf "0.0.0.0:%d" (int .Values.webhook.port)) "cert_file" "/etc/trimtab-webhook/tls.crt" "key_file" "/etc/trimtab-webhook/tls.key" }}
{{- $_ := set $own.kubernetes "steering" (dict "webhook" $webhook) }}
{{- end }}
{{- mergeOverwrite (deepCopy .Values.config) $own | toYaml }}
{{- end }}
