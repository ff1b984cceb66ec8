#!/bin/bash
# build.sh TOOLCHAIN KERNEL_VERSION FOLDER: writes FOLDER/tryboot.ko.
set -euo pipefail
toolchain=$1 version=$2 output=$3
here=$(dirname "$(realpath "$0")")

rm -rf "$toolchain/module"
install -D -t "$toolchain/module" "$here"/{tryboot.c,Kbuild}
"$here/../in-root.sh" "$toolchain" make --silent -C "/usr/src/linux-headers-$version" M=/module \
  CONFIG_DEBUG_INFO_BTF_MODULES= modules
cp "$toolchain/module/tryboot.ko" "$output"
