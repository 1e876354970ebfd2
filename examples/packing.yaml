# Batch work fills one node before it opens the next, so that idle nodes can be scaled down.
apiVersion: moorage.dev/v1alpha1
kind: SchedulingPolicy
metadata:
  name: packing
spec:
  podSelector:
    matchLabels: {tier: batch}
  strategy: CPUFit
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: render
spec:
  replicas: 6
  selector:
    matchLabels: {app: render}
  template:
    metadata:
      labels: {app: render, tier: batch}
    spec:
      schedulerName: moorage
      containers:
        - name: render
          image: registry.k8s.io/pause:3.10
          resources:
            requests: {cpu: 1, memory: 1Gi}
