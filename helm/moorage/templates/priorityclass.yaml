{{- if not .Values.priorityClassName }}
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: {{ include "moorage.fullname" . }}
  labels: {{- include "moorage.labels" . | nindent 4 }}
description: For Moorage's own pods, which other pods need in order to be scheduled.
value: 1000000000
{{- end }}
