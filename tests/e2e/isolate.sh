#!/bin/sh
# Runs a command in new namespaces that are fit for a kubelet. Nothing in them can reach the
# network or outlive the command, and the node's state is in memory.
set -eu

if [ $$ -ne 1 ]; then
    exec unshare --net --mount --pid --fork --uts --ipc --kill-child --mount-proc "$0" "$@"
fi

for folder in /run /var/lib /var/log; do
    mount -t tmpfs tmpfs "$folder"
done

# The kubelet sets these three, and they have no namespace. Show it files that already agree.
for tree in fs kernel vm; do
    mount -o bind,ro "/proc/sys/$tree" "/proc/sys/$tree"
done
for setting in kernel/panic=10 kernel/panic_on_oops=1 vm/overcommit_memory=1; do
    file=$(mktemp -p /run)
    echo "${setting#*=}" > "$file"
    mount --bind "$file" "/proc/sys/${setting%=*}"
done
mount --make-rshared /

ip link set lo up
# Not exec: the shell stays as process 1, and reaps the orphans of containers.
"$@"
