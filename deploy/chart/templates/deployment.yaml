{{- $name := include "trimtab.name" . }}
{{- /* Helm would print the tag 20260101 as 2.0260101e+07. */}}
{{- $tag := .Values.image.tag | default .Chart.AppVersion | toJson | trimAll "\"" }}
{{- $claim := include "trimtab.claim" . }}
{{- $certificate := include "trimtab.certificate" . }}
{{- $security := .Values.podSecurityContext | default dict | deepCopy }}
{{- if or .Values.openshift (.Capabilities.APIVersions.Has "security.openshift.io/v1") }}
{{- /* OpenShift assigns the ids, and refuses the chart's own. */}}
{{- range $key := list "runAsUser" "runAsGroup" "fsGroup" }}
{{- if eq (int (get $security $key)) 65532 }}{{ $_ := unset $security $key }}{{ end }}
{{- end }}
{{- end }}
{{- if and $claim (gt (int .Values.replicas) 1) }}
{{- fail "state.persistent or state.existingClaim needs replicas: 1, as a journal is not for sharing between machines" }}
{{- end }}
{{- if and .Values.rbac.readOnly (not (dig "daemon" "observe_only" false .Values.config)) }}
{{- fail "rbac.readOnly needs config.daemon.observe_only, as nothing could be moved" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "trimtab.metadata" (list . dict) }}
spec:
  replicas: {{ .Values.replicas }}
  {{- if .Values.state.existingClaim }}
  strategy: {type: Recreate}
  {{- else if $claim }}
  # The claim keeps the pods to one machine. An upgrade from 0.1.0 could not change the type to Recreate.
  strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 0, maxUnavailable: 1}}
  {{- else }}
  # Spelt out, so that a server-side apply can take it away again.
  strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 25%, maxUnavailable: 25%}}
  {{- end }}
  selector:
    matchLabels: {{- include "trimtab.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "trimtab.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- $checksum := dict "checksum/config" (print (include "trimtab.config" .) (toJson .Values.policies) | sha256sum) }}
      {{- /* Or this pod would block every drain of its node. */}}
      {{- $disposable := dict "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes" "state,tmp" }}
      annotations: {{- merge $checksum .Values.podAnnotations $disposable | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ include "trimtab.account" . | quote }}
      enableServiceLinks: false
      securityContext: {{ toJson $security }}
      {{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" "priorityClassName" }}
      {{- with get $.Values $key }}
      {{ $key }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      containers:
        - name: trimtab
          image: "{{ required "set image.repository to where you pushed the image of deploy/Dockerfile" .Values.image.repository }}:{{ $tag }}{{ with .Values.image.digest }}@{{ . }}{{ end }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [run, --config, /etc/trimtab/trimtab.yaml, --listen, ":{{ .Values.http.port }}"]
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: TRIMTAB_LISTEN_TOKEN
              valueFrom: {secretKeyRef: {name: {{ include "trimtab.token" . | quote }}, key: token}}
            {{- with include "trimtab.reader" . }}
            - name: TRIMTAB_READ_TOKEN
              valueFrom: {secretKeyRef: {name: {{ quote . }}, key: token}}
            {{- end }}
            {{- with .Values.env }}{{ toYaml . | nindent 12 }}{{ end }}
          {{- with .Values.envFrom }}
          envFrom: {{ toJson . }}
          {{- end }}
          ports:
            - {name: http, containerPort: {{ .Values.http.port }}}
            {{- if $certificate }}
            - {name: webhook, containerPort: {{ .Values.webhook.port }}}
            {{- end }}
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          # /healthz also fails while the API server is away, and a restart would not mend that.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 10
            periodSeconds: 30
            failureThreshold: 10
          resources: {{ toJson .Values.resources }}
          {{- $confined := dict "allowPrivilegeEscalation" false "readOnlyRootFilesystem" true "capabilities" (dict "drop" (list "ALL")) }}
          securityContext: {{ mergeOverwrite $confined (.Values.securityContext | default dict) | toJson }}
          volumeMounts:
            - {name: config, mountPath: /etc/trimtab, readOnly: true}
            - {name: state, mountPath: /var/lib/trimtab}
            - {name: tmp, mountPath: /tmp}
            {{- if .Values.policies }}
            - {name: policies, mountPath: /etc/trimtab-policies, readOnly: true}
            {{- end }}
            {{- if eq $certificate "secret" }}
            - {name: webhook, mountPath: /etc/trimtab-webhook, readOnly: true}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
      volumes:
        - {name: config, configMap: {name: {{ $name }}}}
        - {name: tmp, emptyDir: {}}
        {{- with $claim }}
        - {name: state, persistentVolumeClaim: {claimName: {{ quote . }}}}
        {{- else }}
        - {name: state, emptyDir: {}}
        {{- end }}
        {{- if .Values.policies }}
        - {name: policies, configMap: {name: {{ $name }}-policies}}
        {{- end }}
        {{- if eq $certificate "secret" }}
        - {name: webhook, secret: {secretName: {{ .Values.webhook.existingSecret | default (printf "%s-tls" $name) | quote }}}}
        {{- end }}
        {{- with .Values.extraVolumes }}{{ toYaml . | nindent 8 }}{{ end }}
