# When a critical pod fits nowhere, Moorage evicts the fewest pods that it must, even those of
# equal priority, and never breaks a disruption budget. Start with mode: DryRun on a real cluster.
apiVersion: moorage.dev/v1alpha1
kind: SchedulingPolicy
metadata:
  name: making-room
spec:
  namespaceSelector:
    matchLabels: {kubernetes.io/metadata.name: default}
  podSelector:
    matchLabels: {tier: critical}
  rescheduling:
    mode: Evict
    delaySeconds: 1
    maxVictims: 3
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: cache
  namespace: default
spec:
  minAvailable: 2
  selector:
    matchLabels: {app: cache}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: gateway
  namespace: default
spec:
  replicas: 1
  selector:
    matchLabels: {app: gateway}
  template:
    metadata:
      labels: {app: gateway, tier: critical}
    spec:
      schedulerName: moorage
      containers:
        - name: gateway
          image: registry.k8s.io/pause:3.10
          resources:
            requests: {cpu: 2, memory: 1Gi}
