# Serves the name my-scheduler, so the webhook hands Moorage each new pod that has the annotation
# `scheduler.alpha.kubernetes.io/name: my-scheduler`.
apiVersion: moorage.dev/v1alpha1
kind: SchedulingPolicy
metadata:
  name: my-scheduler
spec:
  schedulerName: my-scheduler
