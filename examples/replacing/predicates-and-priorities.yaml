# An early scheduler's list. Its predicates (PodFitsPorts, PodFitsResources, NoDiskConflict and
# MatchNodeSelector) are filters that are already on, so only its priorities need stating.
apiVersion: moorage.dev/v1alpha1
kind: SchedulingPolicy
metadata:
  name: classic
spec:
  schedulerName: classic-scheduler
  scorers:
    - {name: LeastAllocated, weight: 1} # LeastRequestedPriority
    - {name: WorkloadSpread, weight: 2} # SpreadingPriority
    - {name: Equal, weight: 1} # EqualPriority
    # The strategy's other scorers weren't on the list.
    - {name: BalancedAllocation, weight: 0}
    - {name: ImageLocality, weight: 0}
    - {name: InterPodAffinity, weight: 0}
    - {name: NodeAffinity, weight: 0}
    - {name: PodTopologySpread, weight: 0}
    - {name: TaintToleration, weight: 0}
