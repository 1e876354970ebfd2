# Too large for a node of 4 CPUs. Ask why it waits: moorage explain report
apiVersion: v1
kind: Pod
metadata:
  name: report
spec:
  schedulerName: moorage
  containers:
    - name: report
      image: registry.k8s.io/pause:3.10
      resources:
        requests: {cpu: 4500m, memory: 1Gi}
