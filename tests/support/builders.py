"""Manifests that only tests need. Workloads take the options of `pod`, and label it `app: NAME`."""

from moorage.sandbox.manifests import HOSTNAME, template


def stateful_set(name, *, replicas=1, **options):
    spec = {"replicas": replicas, "serviceName": name, "podManagementPolicy": "Parallel"}
    return _manifest("apps/v1", "StatefulSet", name, spec=spec | _selecting(name, options))


def daemon_set(name, **options):
    return _manifest("apps/v1", "DaemonSet", name, spec=_selecting(name, options))


def job(name, *, parallelism=1, **options):
    pods = template(name, restartPolicy="Never", **options)
    return _manifest("batch/v1", "Job", name, spec={"parallelism": parallelism, "template": pods})


def cron_job(name, **options):
    """A suspended CronJob. Run it with `kubectl create job --from=cronjob/NAME`."""
    runs = {"spec": job(name, **options)["spec"]}
    spec = {"schedule": "@yearly", "suspend": True, "jobTemplate": runs}
    return _manifest("batch/v1", "CronJob", name, spec=spec)


def taint(key, value="", effect="NoSchedule"):
    return {"key": key, "value": value, "effect": effect}


def storage_class(name, *, provisioner="kubernetes.io/no-provisioner", **fields):
    fields = {"provisioner": provisioner, "volumeBindingMode": "WaitForFirstConsumer", **fields}
    return _manifest("storage.k8s.io/v1", "StorageClass", name, **fields)


def volume(name, *, storage_class="", size="1Gi", access="ReadWriteOnce", node=None, **spec):
    """A CSI volume of the driver csi.example.com that only `node`, if given, can reach."""
    if node:
        term = {"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": [node]}]}
        spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [term]}}
    basics = {
        "storageClassName": storage_class,
        "capacity": {"storage": size},
        "accessModes": [access],
        "csi": {"driver": "csi.example.com", "volumeHandle": name},
    }
    return _manifest("v1", "PersistentVolume", name, spec=basics | spec)


def claim(name, *, storage_class="", size="1Gi", access="ReadWriteOnce", **spec):
    basics = {
        "storageClassName": storage_class,
        "resources": {"requests": {"storage": size}},
        "accessModes": [access],
    }
    return _manifest("v1", "PersistentVolumeClaim", name, spec=basics | spec)


def mount(claim_name):
    """One of a pod's `volumes`."""
    return {"name": claim_name, "persistentVolumeClaim": {"claimName": claim_name}}


def _selecting(name, options):
    return {"selector": {"matchLabels": {"app": name}}, "template": template(name, **options)}


def _manifest(version, kind, name, **fields):
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name}, **fields}
