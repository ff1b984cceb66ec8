#!/bin/bash
# Runs a command where arm64 programs can be executed, with mounts of its own. Needs root.
# If the host cannot run them already, the emulator is registered in a private namespace (Linux 6.7 or later),
# so the build changes nothing machine-wide.
set -euo pipefail

if [ "$1" = --inside ]; then
  shift
  mount -t binfmt_misc none /proc/sys/fs/binfmt_misc
  cat /usr/lib/binfmt.d/qemu-aarch64.conf >/proc/sys/fs/binfmt_misc/register
  exec "$@"
fi

if arch-test arm64 >/dev/null; then
  exec unshare --mount "$@"
fi

# Only a process outside the namespace may map a whole range of ids into it.
# shellcheck disable=SC2016 # the inner shell expands these
unshare --user --mount sh -c 'until grep -q . /proc/self/gid_map; do sleep 0.05; done; exec "$@"' - "$0" --inside "$@" &
child=$!
trap 'kill "$child"' INT TERM
while [ "$(readlink "/proc/$child/ns/user")" = "$(readlink /proc/self/ns/user)" ]; do sleep 0.05; done
echo '0 0 65536' >"/proc/$child/uid_map"
echo '0 0 65536' >"/proc/$child/gid_map"
wait "$child"
