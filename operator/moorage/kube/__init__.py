"""All talk with the API server. It knows Kubernetes' objects, but nothing of placement."""
