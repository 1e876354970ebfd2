# Makes room for the default scheduler's critical add-ons. The default scheduler still binds them.
apiVersion: moorage.dev/v1alpha1
kind: SchedulingPolicy
metadata:
  name: rescheduler
spec:
  schedulerName: default-scheduler
  namespaceSelector:
    matchLabels: {kubernetes.io/metadata.name: kube-system}
  rescheduling:
    mode: Evict
    podAnnotation: scheduler.alpha.kubernetes.io/critical-pod
    maxGracePeriodSeconds: 10
    timeoutSeconds: 600
