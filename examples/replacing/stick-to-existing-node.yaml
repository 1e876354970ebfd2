# Pods with the same labels share a node, across rollouts. A new group goes to the node of the
# pool that has the fewest of these pods, and failed pods are deleted.
apiVersion: moorage.dev/v1alpha1
kind: SchedulingPolicy
metadata:
  name: stick-to-existing-node
spec:
  schedulerName: stickToExistingNodeScheduler
  nodeSelector:
    matchLabels: {pool: sticky}
  strategy: FewestPods
  failedPods: Delete
  sticky:
    mode: Preferred
    together: true
    groupByLabels: ["*"]
