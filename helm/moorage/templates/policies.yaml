{{- /*
Helm can't make a CRD and its objects in one step, so until the CRD exists a policy is a hook.
From then on it is an ordinary resource. Helm replaces a hook by deleting it first, and a pod that
arrived in that gap would be placed without its policy.
*/}}
{{- range $name, $spec := .Values.policies }}
---
apiVersion: moorage.dev/v1alpha1
kind: SchedulingPolicy
metadata:
  name: {{ quote $name }}
  labels: {{- include "moorage.labels" $ | nindent 4 }}
  {{- if not ($.Capabilities.APIVersions.Has "moorage.dev/v1alpha1/SchedulingPolicy") }}
  annotations:
    helm.sh/hook: post-install,post-upgrade,post-rollback
    # These let the next upgrade take the policy over.
    meta.helm.sh/release-name: {{ quote $.Release.Name }}
    meta.helm.sh/release-namespace: {{ quote $.Release.Namespace }}
  {{- end }}
spec: {{- toYaml $spec | nindent 2 }}
{{- end }}
