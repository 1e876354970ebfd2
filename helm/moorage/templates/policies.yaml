{{- /*
Helm can't make a CRD and its objects in one step, so policies are hooks. It replaces a hook by
deleting it first, and a pod that arrives in that gap is placed without its policy. So a policy
that is already as the values say, and has not been edited since, is left out.
*/}}
{{- range $name, $spec := .Values.policies }}
{{- $checksum := toJson $spec | sha256sum }}
{{- $live := dict }}
{{- if $.Capabilities.APIVersions.Has "moorage.dev/v1alpha1/SchedulingPolicy" }}
{{- $live = lookup "moorage.dev/v1alpha1" "SchedulingPolicy" "" $name }}
{{- end }}
{{- $same := eq $checksum (dig "metadata" "annotations" "checksum/spec" "" $live) }}
{{- $edited := gt (dig "metadata" "generation" 0 $live | int) 1 }}
{{- if or $edited (not $same) }}
---
apiVersion: moorage.dev/v1alpha1
kind: SchedulingPolicy
metadata:
  name: {{ quote $name }}
  labels: {{- include "moorage.labels" $ | nindent 4 }}
  annotations:
    helm.sh/hook: post-install,post-upgrade
    checksum/spec: {{ quote $checksum }}
spec: {{- toYaml $spec | nindent 2 }}
{{- end }}
{{- end }}
