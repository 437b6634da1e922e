{{- /* After `helm upgrade --reuse-values`, a value that an older chart lacked is absent. Hence (.Values.a).b. */}}

{{- define "trimtab.name" -}}
{{- $chart := .Values.nameOverride | default "trimtab" }}
{{- $usual := ternary .Release.Name (printf "%s-%s" .Release.Name $chart) (contains $chart .Release.Name) }}
{{- .Values.fullnameOverride | default $usual | trunc 54 | trimSuffix "-" }}
{{- end }}

{{- define "trimtab.selector" -}}
app.kubernetes.io/name: {{ .Values.nameOverride | default "trimtab" | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "trimtab.labels" -}}
{{- $own := dict "app.kubernetes.io/version" .Chart.AppVersion "app.kubernetes.io/managed-by" .Release.Service }}
{{- merge (include "trimtab.selector" . | fromYaml) $own (.Values.commonLabels | default dict) | toYaml }}
{{- end }}

{{- /* Takes the root, and what differs: name, suffix, namespace ("" for none), labels and annotations. */}}
{{- define "trimtab.metadata" -}}
{{- $root := first . }}
{{- $given := last . }}
{{- $metadata := dict "name" ($given.name | default (print (include "trimtab.name" $root) ($given.suffix | default ""))) }}
{{- with dig "namespace" $root.Release.Namespace $given }}{{ $_ := set $metadata "namespace" . }}{{ end }}
{{- $_ := set $metadata "labels" (merge (include "trimtab.labels" $root | fromYaml) ($given.labels | default dict)) }}
{{- with merge dict ($given.annotations | default dict) ($root.Values.commonAnnotations | default dict) }}
{{- $_ := set $metadata "annotations" . }}
{{- end }}
{{- toYaml $metadata | nindent 2 }}
{{- end }}

{{- define "trimtab.account" -}}
{{ (.Values.serviceAccount).name | default (include "trimtab.name" .) }}
{{- end }}

{{- define "trimtab.token" -}}
{{ .Values.http.existingSecret | default (printf "%s-token" (include "trimtab.name" .)) }}
{{- end }}

{{- /* The Secret of the token that only reads, or "" if there is none. */}}
{{- define "trimtab.reader" -}}
{{ .Values.http.existingReadSecret | default (ternary (printf "%s-reader" (include "trimtab.name" .)) "" (empty .Values.http.existingSecret)) }}
{{- end }}

{{- define "trimtab.claim" -}}
{{ .Values.state.existingClaim | default (ternary (include "trimtab.name" .) "" (.Values.state.persistent | default false)) }}
{{- end }}

{{- /* Where the webhook's certificate comes from: "secret", "own", or "" if there is no webhook. */}}
{{- define "trimtab.certificate" -}}
{{- if not .Values.webhook.enabled }}
{{- else if or .Values.webhook.existingSecret .Values.webhook.certManager }}secret
{{- else if not .Values.rbac.readOnly }}own
{{- end }}
{{- end }}

{{- define "trimtab.config" -}}
{{- $own := dict "state_dir" "/var/lib/trimtab" "daemon" (dict "listen_token_env" "TRIMTAB_LISTEN_TOKEN") "kubernetes" (dict "in_cluster" true) }}
{{- if include "trimtab.reader" . }}{{ $_ := set $own.daemon "read_token_env" "TRIMTAB_READ_TOKEN" }}{{ end }}
{{- with include "trimtab.certificate" . }}
{{- $files := dict "cert_file" "/etc/trimtab-webhook/tls.crt" "key_file" "/etc/trimtab-webhook/tls.key" }}
{{- $webhook := ternary (dict "registration" (include "trimtab.name" $)) $files (eq . "own") }}
{{- $_ := set $webhook "listen" (printf ":%d" (int $.Values.webhook.port)) }}
{{- $_ := set $own.kubernetes "steering" (dict "webhook" $webhook) }}
{{- end }}
{{- with .Values.policies }}
{{- $paths := ($.Values.config.scaling).policies | default list }}
{{- if kindIs "string" $paths }}{{ $paths = list $paths }}{{ end }}
{{- range $file, $_ := . }}{{ $paths = append $paths (print "/etc/trimtab-policies/" $file) }}{{ end }}
{{- $_ := set $own "scaling" (dict "policies" $paths) }}
{{- end }}
{{- mergeOverwrite (deepCopy .Values.config) $own | toYaml }}
{{- end }}
