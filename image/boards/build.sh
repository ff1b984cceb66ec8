#!/bin/bash
# build.sh DEBIAN_TREES FOLDER: writes the device trees and overlays, under the names that the firmware asks for.
set -euo pipefail
debian=$1 folder=$2
here=$(dirname "$(realpath "$0")")

compile() { dtc -q -I dts -O dtb "$here/$1.dts"; }

# Keeps 64 KiB of memory, where Raspberry Pi's own ramoops overlay does, for the kernel's last words before a panic.
reserve_panic_log() {
  local tree=$1 node=/reserved-memory/ramoops@b000000 address=(b000000) size=(10000)
  [ "$(fdtget "$tree" /reserved-memory '#address-cells')" = 1 ] || address=(0 b000000)
  [ "$(fdtget "$tree" /reserved-memory '#size-cells')" = 1 ] || size=(0 10000)
  fdtput -p -ts "$tree" $node compatible ramoops
  fdtput -tx "$tree" $node reg "${address[@]}" "${size[@]}"
  fdtput -tx "$tree" $node record-size 4000
}

cp "$debian"/bcm{2837,2711}-rpi-*.dtb "$folder"
compile pi5-additions | fdtoverlay -i "$debian/bcm2712-rpi-5-b.dtb" -o "$folder/bcm2712-rpi-5-b.dtb" -
for tree in "$folder"/*.dtb; do reserve_panic_log "$tree"; done

# Firmware versions differ in what they call the Zero 2 W, and its manual does not say by which chip name it tests
# that a folder holds a system.
cp "$folder"/bcm2837-rpi-zero-2{-w,}.dtb
for tree in "$folder"/bcm2837-*.dtb; do cp "$tree" "$folder/bcm2710-${tree##*/bcm2837-}"; done

mkdir "$folder/overlays"
for overlay in bcm2712d0 early-watchdog; do compile $overlay >"$folder/overlays/$overlay.dtbo"; done
echo 'The firmware reads overlays from this folder only while this file is in it.' >"$folder/overlays/README"
