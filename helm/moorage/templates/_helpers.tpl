{{- define "moorage.name" -}}
{{ .Values.nameOverride | default .Chart.Name }}
{{- end }}

{{/* Short enough for the longest suffix to fit in 63 characters. */}}
{{- define "moorage.fullname" -}}
{{- $name := include "moorage.name" . }}
{{- $joined := contains $name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name $name) }}
{{- .Values.fullnameOverride | default $joined | trunc 50 | trimSuffix "-" }}
{{- end }}

{{- define "moorage.serviceAccountName" -}}
{{ .Values.serviceAccount.name | default (include "moorage.fullname" .) }}
{{- end }}

{{- define "moorage.labels" -}}
app.kubernetes.io/name: {{ include "moorage.name" . }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- end }}

{{- define "moorage.selectorLabels" -}}
app.kubernetes.io/name: {{ include "moorage.name" . }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/component: scheduler
{{- end }}

{{- define "moorage.lease" -}}
{{ .Values.lease.namespace }}/{{ .Values.lease.name }}
{{- end }}

{{/* What the operator's pod and the uninstall Job's have in common. */}}
{{- define "moorage.podSpec" -}}
enableServiceLinks: false
{{- with pick .Values "imagePullSecrets" "nodeSelector" "tolerations" }}
{{ toYaml . }}
{{- end }}
securityContext: {{- toYaml .Values.podSecurityContext | nindent 2 }}
{{- end }}

{{/* The same for their containers. */}}
{{- define "moorage.container" -}}
{{- $image := .Values.image -}}
name: moorage
{{- if $image.digest }}
image: {{ $image.repository }}@{{ $image.digest }}
{{- else }}
image: {{ $image.repository }}:{{ $image.tag | default .Chart.AppVersion }}
{{- end }}
imagePullPolicy: {{ $image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext: {{- toYaml .Values.securityContext | nindent 2 }}
resources: {{- toYaml .Values.resources | nindent 2 }}
{{- with .Values.extraEnv }}
env: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
