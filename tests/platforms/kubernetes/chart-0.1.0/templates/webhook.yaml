{{- if .Values.webhook.enabled }}
{{- $name := include "trimtab.name" . }}
{{- $authority := .Values.webhook.caBundle }}
{{- if not .Values.webhook.existingSecret }}
{{- $data := dig "data" dict (lookup "v1" "Secret" .Release.Namespace (printf "%s-webhook" $name)) }}
{{- if not $data }}
{{- $signer := genCA "trimtab" 3650 }}
{{- $signed := genSignedCert "trimtab webhook" nil (list (printf "%s.%s.svc" $name .Release.Namespace)) 3650 $signer }}
{{- $data = dict "ca.crt" (b64enc $signer.Cert) "tls.crt" (b64enc $signed.Cert) "tls.key" (b64enc $signed.Key) }}
{{- end }}
{{- $authority = get $data "ca.crt" }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}-webhook
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "trimtab.labels" . | nindent 4 }}
type: kubernetes.io/tls
data: {{- toYaml $data | nindent 2 }}
---
{{- else if not (or $authority .Values.webhook.annotations) }}
{{- fail "webhook.existingSecret needs webhook.caBundle, or webhook.annotations that have one injected" }}
{{- end }}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ $name }}
  labels: {{- include "trimtab.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.webhook.annotations }}
webhooks:
  - name: steering.trimtab.internal
    admissionReviewVersions: [v1]
    failurePolicy: Ignore
    sideEffects: NoneOnDryRun
    timeoutSeconds: 2
    clientConfig:
      service: {namespace: {{ .Release.Namespace | quote }}, name: {{ $name }}, port: {{ .Values.webhook.port }}}
      {{- with $authority }}
      caBundle: {{ quote . }}
      {{- end }}
    rules:
      - {operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods, pods/eviction]}
{{- end }}
