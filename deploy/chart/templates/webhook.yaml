{{- if include "trimtab.certificate" . }}
{{- $name := include "trimtab.name" . }}
{{- $annotations := deepCopy (.Values.webhook.annotations | default dict) }}
{{- if and .Values.webhook.certManager .Values.webhook.existingSecret }}
{{- fail "give either webhook.certManager or webhook.existingSecret" }}
{{- else if .Values.webhook.certManager }}
{{- $_ := set $annotations "cert-manager.io/inject-ca-from" (printf "%s/%s" .Release.Namespace $name) }}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {{- include "trimtab.metadata" (list . dict) }}
spec: {selfSigned: {}}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{- include "trimtab.metadata" (list . dict) }}
spec:
  secretName: {{ $name }}-tls
  commonName: trimtab
  dnsNames: [{{ $name }}.{{ .Release.Namespace }}.svc]
  duration: 87600h
  issuerRef: {name: {{ $name }}}
---
{{- else if and .Values.webhook.existingSecret (not (or .Values.webhook.caBundle $annotations)) }}
{{- fail "webhook.existingSecret needs webhook.caBundle, or webhook.annotations that have one injected" }}
{{- end }}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {{- include "trimtab.metadata" (list . (dict "namespace" "" "annotations" $annotations)) }}
webhooks:
  - name: steering.trimtab.internal
    admissionReviewVersions: [v1]
    failurePolicy: Ignore
    sideEffects: NoneOnDryRun
    timeoutSeconds: 2
    clientConfig:
      service: {namespace: {{ .Release.Namespace | quote }}, name: {{ $name }}, port: {{ .Values.webhook.port }}}
      {{- if and .Values.webhook.existingSecret .Values.webhook.caBundle }}
      caBundle: {{ quote .Values.webhook.caBundle }}
      {{- end }}
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: {{ concat (list "kube-system" .Release.Namespace) (.Values.webhook.ignoreNamespaces | default list) | uniq | toJson }}
    rules:
      - {operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods, pods/eviction]}
{{- end }}
