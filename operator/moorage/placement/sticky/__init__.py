"""Sticky placement: who a pod's workload is, where its homes are, and which one the pod takes."""
