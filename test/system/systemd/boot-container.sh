#!/bin/bash
# Boots a fresh Debian 13 with no network under systemd-nspawn, and stops it when standard input closes.
# Prints the pid of the container's systemd. Needs root.
set -euo pipefail
# shellcheck source=scripts/package/cache.sh
. scripts/package/cache.sh

bootstrap() {
  mmdebstrap --quiet --mode=root --variant=essential --include=systemd,systemd-sysv,dbus,nodejs \
    --dpkgopt=force-unsafe-io trixie "$1" ${DEBIAN_MIRROR:+"$DEBIAN_MIRROR"}
}
base=$(cached container "$(declare -f bootstrap | sha256sum | cut -c1-16)" bootstrap)

root=$(mktemp -d)
cgroup=$(findmnt -nt cgroup2 -o TARGET | head -1)/edgebridge-test-$$
cleanup() {
  echo 1 >"$cgroup/cgroup.kill"
  while grep -q 'populated 1' "$cgroup/cgroup.events"; do sleep 0.1; done
  find "$cgroup" -depth -type d -delete
  rm -rf --one-file-system "$root"
}
mkdir "$cgroup"
trap cleanup EXIT
cp -a "$base/." "$root"

# With namespaces and a cgroup of its own, it needs no systemd on the host.
(
  echo $BASHPID >"$cgroup/cgroup.procs"
  # shellcheck disable=SC2016 # the inner shell expands $0
  exec unshare --mount --cgroup --pid --fork --mount-proc sh -ec '
    mount -t tmpfs none /sys/fs/cgroup
    mount -t cgroup2 none /sys/fs/cgroup
    mount -t tmpfs none /run
    exec systemd-nspawn --quiet --boot --directory="$0" --register=no --keep-unit --private-network \
      --console=pipe --link-journal=no systemd.firstboot=off systemd.unit=multi-user.target' "$root" >/dev/null
) &
disown

until grep -sm1 . "$cgroup/payload/init.scope/cgroup.procs"; do
  kill -0 $!
  sleep 0.1
done
cat >/dev/null
