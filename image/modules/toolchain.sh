#!/bin/bash
# toolchain.sh KERNEL_VERSION FOLDER: unpacks that kernel's headers and compiler. Installing them would take minutes.
# shellcheck disable=SC2016 # mmdebstrap expands $1 in each hook
set -euo pipefail
version=$1 root=$2
here=$(dirname "$(realpath "$0")")

mmdebstrap --mode=root --arch=arm64 --variant=extract \
  --include="linux-headers-$version,base-files,binutils,coreutils,dash,findutils,grep,make,mawk,sed" \
  --setup-hook='sed -n "s/ trixie / trixie-backports /p" "$1/etc/apt/sources.list" >"$1/etc/apt/sources.list.d/backports.list"' \
  --setup-hook="copy-in '$here/../base/backports.pref' /etc/apt/preferences.d" \
  trixie "$root" ${DEBIAN_MIRROR:+"$DEBIAN_MIRROR"}
# Installing mawk would have made this link.
ln -s mawk "$root/usr/bin/awk"
