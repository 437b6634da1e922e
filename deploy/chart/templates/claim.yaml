{{- if and .Values.state.persistent (not .Values.state.existingClaim) }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {{- include "trimtab.metadata" (list . dict) }}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: {{ .Values.state.size | default "1Gi" | quote }}}}
  {{- with .Values.state.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
{{- end }}
