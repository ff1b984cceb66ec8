#!/bin/bash
# Installs Debian for arm64 into the empty folder $1. This is the slow stage, so it holds packages and nothing else.
# shellcheck disable=SC2016 # mmdebstrap expands $1 in each hook
set -euo pipefail
root=$1
here=$(dirname "$(realpath "$0")")

mmdebstrap --mode=root --arch=arm64 --variant=essential --components=main,non-free-firmware \
  --include="$(grep '^[a-z]' "$here/packages.txt" | paste -sd,)" \
  --dpkgopt='force-unsafe-io' \
  --dpkgopt='path-exclude=/usr/share/man/*' \
  --dpkgopt='path-exclude=/usr/share/info/*' \
  --dpkgopt='path-exclude=/usr/share/locale/*' \
  --dpkgopt='path-exclude=/usr/share/doc/*' \
  --dpkgopt='path-include=/usr/share/doc/*/copyright' \
  --setup-hook='sed -n "s/ trixie / trixie-backports /p" "$1/etc/apt/sources.list" >"$1/etc/apt/sources.list.d/backports.list"' \
  --setup-hook="copy-in '$here/backports.pref' /etc/apt/preferences.d" \
  --essential-hook='chroot "$1" dpkg-divert --quiet --local --no-rename --add /usr/sbin/update-initramfs' \
  --essential-hook='ln -s /usr/bin/true "$1/usr/sbin/update-initramfs"' \
  trixie "$root" ${DEBIAN_MIRROR:+"$DEBIAN_MIRROR"}
