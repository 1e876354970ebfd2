# Each replacement of a cache pod returns to the node that has its warm data. If that node
# can't take it within a minute, the pod moves, and an Event says why.
apiVersion: moorage.dev/v1alpha1
kind: SchedulingPolicy
metadata:
  name: sticky
spec:
  podSelector:
    matchLabels: {tier: cache}
  sticky:
    mode: Preferred
    waitSeconds: 60
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: cache
spec:
  replicas: 2
  selector:
    matchLabels: {app: cache}
  template:
    metadata:
      labels: {app: cache, tier: cache}
    spec:
      schedulerName: moorage
      containers:
        - name: cache
          image: registry.k8s.io/pause:3.10
          resources:
            requests: {cpu: 1, memory: 4Gi}
