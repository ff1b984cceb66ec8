#!/bin/bash
# build.sh TOOLCHAIN KERNEL_VERSION FOLDER: compiles the kernel modules into FOLDER.
set -euo pipefail
toolchain=$1 version=$2 output=$3
here=$(dirname "$(realpath "$0")")

rm -rf "$toolchain/module"
install -D -t "$toolchain/module" "$here"/{*.c,Kbuild}
"$here/../in-root.sh" "$toolchain" make --silent -C "/usr/src/linux-headers-$version" M=/module \
  CONFIG_DEBUG_INFO_BTF_MODULES= modules
cp "$toolchain"/module/*.ko "$output"
