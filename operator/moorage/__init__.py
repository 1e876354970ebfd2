"""A Kubernetes scheduler that runs beside the default one."""
