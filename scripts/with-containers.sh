#!/usr/bin/env bash
# Runs a command as root with a podman of its own: no network but loopback, and storage that vanishes afterwards.
set -euo pipefail

if [ -z "${FABRO_TEST_CONTAINERS:-}" ]; then
  FABRO_TEST_CONTAINERS=$(mktemp -d)
  export FABRO_TEST_CONTAINERS PATH="$PATH:/usr/sbin:/sbin"
  trap 'rmdir "$FABRO_TEST_CONTAINERS"' EXIT
  unshare --net --mount --pid --fork --mount-proc "$0" "$@"
  exit
fi

root=$FABRO_TEST_CONTAINERS
ip link set lo up
# crun refuses a mix of the two cgroup versions, so it is shown none.
for directory in "$root" /sys/fs/cgroup /run /dev/shm; do mount -t tmpfs tmpfs "$directory"; done
export CONTAINERS_CONF=$root/containers.conf CONTAINERS_STORAGE_CONF=$root/storage.conf DOCKER_HOST=unix://$root/api.sock
# A build would join a cgroup in spite of the setting below.
export BUILDAH_ISOLATION=chroot
cat >"$CONTAINERS_CONF" <<EOF
[containers]
cgroups = "disabled"
default_ulimits = ["nofile=1024:1024", "nproc=1024:1024"]
[engine]
cgroup_manager = "cgroupfs"
events_logger = "file"
runtime = "crun"
[network]
network_config_dir = "$root/networks"
EOF
cat >"$CONTAINERS_STORAGE_CONF" <<EOF
[storage]
driver = "overlay"
graphroot = "$root/storage"
runroot = "$root/run"
EOF

mkdir -p "$root"/image/{bin,etc,root} && mkdir -m 1777 "$root/image/tmp"
cp /bin/busybox "$root/image/bin/"
for name in $(busybox --list); do [ "$name" = busybox ] || ln -s busybox "$root/image/bin/$name"; done
import() { tar -C "$root/image" -c . | podman import --quiet --change 'ENV PATH=/bin' - "$1" >/dev/null; }
import localhost/busybox-only
cp /bin/bash-static "$root/image/bin/bash"
import localhost/busybox-bash
# Debian's and Fedora's images have these as their sh.
ln -sf bash "$root/image/bin/sh"
import localhost/bash-as-sh
cp --remove-destination /bin/dash "$root/image/bin/sh"
ldd /bin/dash | grep -o '/[^ ]*' | xargs cp --parents --target-directory "$root/image"
import localhost/dash-as-sh

# For the docker client. It ends with this shell, which is the first process of its namespace.
podman system service --time 0 "$DOCKER_HOST" 2>/dev/null &
until [ -S "$root/api.sock" ]; do kill -0 $! && sleep 0.05; done
"$@"
