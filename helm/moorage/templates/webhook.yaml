{{- if .Values.webhook.enabled }}
{{- $name := include "moorage.fullname" . }}
{{- $authority := "" }}
{{- if not .Values.webhook.certManager.enabled }}
{{- /* The Secret shares this file with the webhook because both must see the same new certificate. */}}
{{- $secret := include "moorage.tlsSecretName" . }}
{{- $tls := (lookup "v1" "Secret" .Release.Namespace $secret).data }}
{{- if not $tls }}
{{- $ca := genCA (printf "%s-ca" $name) 3650 }}
{{- $leaf := genSignedCert $name nil (list (include "moorage.webhookHost" .)) 3650 $ca }}
{{- $tls = dict "ca.crt" (b64enc $ca.Cert) "tls.crt" (b64enc $leaf.Cert) "tls.key" (b64enc $leaf.Key) }}
{{- end }}
{{- $authority = get $tls "ca.crt" }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $secret }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "moorage.labels" . | nindent 4 }}
type: kubernetes.io/tls
data: {{- toYaml $tls | nindent 2 }}
---
{{- end }}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ $name }}
  labels: {{- include "moorage.labels" . | nindent 4 }}
  {{- if .Values.webhook.certManager.enabled }}
  annotations:
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ $name }}
  {{- end }}
webhooks:
  - name: adopt.moorage.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: {{ .Values.webhook.timeoutSeconds }}
    clientConfig:
      service:
        name: {{ $name }}
        namespace: {{ .Release.Namespace }}
        path: /adopt
      {{- with $authority }}
      caBundle: {{ . }}
      {{- end }}
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
        operations: [CREATE]
        scope: Namespaced
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: {{ concat (list "kube-system" .Release.Namespace) .Values.webhook.excludeNamespaces | uniq | toJson }}
    # Pods that could never be adopted are spared the call.
    matchConditions:
      - name: waits-for-the-default-scheduler
        expression: object.spec.schedulerName == 'default-scheduler' && !has(object.spec.nodeName)
{{- end }}
