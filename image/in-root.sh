#!/bin/bash
# in-root.sh FOLDER COMMAND…: runs a command inside a root file system. Its mounts end with it.
# shellcheck disable=SC2016 # the inner shell expands these
exec unshare --mount sh -ec '
  mount --rbind /dev "$1/dev"
  mount --rbind /proc "$1/proc"
  exec env -i PATH=/usr/sbin:/usr/bin LC_ALL=C.UTF-8 chroot "$@"' - "$@"
