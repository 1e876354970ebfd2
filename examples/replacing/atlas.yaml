# Each pod goes to the node that it leaves with the least free CPU. A container that asks for no
# CPU counts as 999m.
apiVersion: moorage.dev/v1alpha1
kind: SchedulingPolicy
metadata:
  name: atlas
spec:
  schedulerName: atlas_scheduler
  strategy: CPUFit
  assumedCPU: 999m
