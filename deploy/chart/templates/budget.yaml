{{- if (.Values.podDisruptionBudget).enabled }}
# Even a single replica, or a broken one, may go, so that no drain is blocked.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "trimtab.metadata" (list . dict) }}
spec:
  maxUnavailable: 1
  {{- if semverCompare ">=1.27-0" .Capabilities.KubeVersion.Version }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  {{- end }}
  selector:
    matchLabels: {{- include "trimtab.selector" . | nindent 6 }}
{{- end }}
