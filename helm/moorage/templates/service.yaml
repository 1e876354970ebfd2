apiVersion: v1
kind: Service
metadata:
  name: {{ include "moorage.fullname" . }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "moorage.labels" . | nindent 4 }}
spec:
  selector: {{- include "moorage.selectorLabels" . | nindent 4 }}
  ports:
    - name: http
      port: {{ .Values.metrics.port }}
      targetPort: http
    {{- if .Values.webhook.enabled }}
    - name: webhook
      port: 443
      targetPort: webhook
    {{- end }}
