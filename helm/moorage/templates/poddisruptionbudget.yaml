{{- if and .Values.podDisruptionBudget.enabled (gt (int .Values.replicaCount) 1) }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "moorage.fullname" . }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "moorage.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  # A broken replica must not block a drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "moorage.selectorLabels" . | nindent 6 }}
{{- end }}
