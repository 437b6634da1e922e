{{- $name := include "trimtab.name" . }}
{{- /* Helm would print the tag 20260101 as 2.0260101e+07. */}}
{{- $tag := .Values.image.tag | default .Chart.AppVersion | toJson | trimAll "\"" }}
{{- if and .Values.state.existingClaim (gt (int .Values.replicas) 1) }}
{{- fail "state.existingClaim needs replicas: 1, as a journal is not for sharing between machines" }}
{{- end }}
{{- if and .Values.rbac.readOnly (not (dig "daemon" "observe_only" false .Values.config)) }}
{{- fail "rbac.readOnly needs config.daemon.observe_only, as nothing could be moved" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "trimtab.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  {{- if .Values.state.existingClaim }}
  strategy: {type: Recreate}
  {{- end }}
  selector:
    matchLabels: {{- include "trimtab.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "trimtab.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        checksum/config: {{ include "trimtab.config" . | sha256sum | quote }}
        # Or this pod would block every drain of its node.
        cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes: state,tmp
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      serviceAccountName: {{ $name }}
      enableServiceLinks: false
      securityContext: {{ toJson .Values.podSecurityContext }}
      {{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
      {{- with get $.Values $key }}
      {{ $key }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      containers:
        - name: trimtab
          image: "{{ required "set image.repository to where you pushed the image of deploy/Dockerfile" .Values.image.repository }}:{{ $tag }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [run, --config, /etc/trimtab/trimtab.yaml, --listen, "0.0.0.0:{{ .Values.http.port }}"]
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: TRIMTAB_LISTEN_TOKEN
              valueFrom: {secretKeyRef: {name: {{ .Values.http.existingSecret | default $name | quote }}, key: token}}
            {{- with .Values.env }}{{ toYaml . | nindent 12 }}{{ end }}
          ports:
            - {name: http, containerPort: {{ .Values.http.port }}}
            {{- if .Values.webhook.enabled }}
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
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/trimtab, readOnly: true}
            - {name: state, mountPath: /var/lib/trimtab}
            - {name: tmp, mountPath: /tmp}
            {{- if .Values.webhook.enabled }}
            - {name: webhook, mountPath: /etc/trimtab-webhook, readOnly: true}
            {{- end }}
      volumes:
        - {name: config, configMap: {name: {{ $name }}}}
        - {name: tmp, emptyDir: {}}
        {{- with .Values.state.existingClaim }}
        - {name: state, persistentVolumeClaim: {claimName: {{ quote . }}}}
        {{- else }}
        - {name: state, emptyDir: {}}
        {{- end }}
        {{- if .Values.webhook.enabled }}
        - {name: webhook, secret: {secretName: {{ .Values.webhook.existingSecret | default (printf "%s-webhook" $name) | quote }}}}
        {{- end }}
