#!/bin/bash
# build.sh ROOT_IMAGE BOOT_FOLDER VERSION BUILT KEYS OUTPUT: writes a signed RAUC bundle of one system.
set -euo pipefail
root=$1 boot=$2 version=$3 built=$4 keys=$5 output=$6
here=$(dirname "$(realpath "$0")")

content=$(mktemp -d "$output.XXXXXX")
trap 'rm -rf "$content"' EXIT
cp "$root" "$content/root.img"
tar -C "$boot" -cf "$content/boot.tar" .
cp "$here/hook" "$content"
sed "s/@VERSION@/$version/; s/@BUILT@/$built/" "$here/manifest.raucm" >"$content/manifest.raucm"

rm -f "$output"
log=$(rauc bundle --cert="$keys/signing.crt" --key="$keys/signing.key" --keyring="$keys/signing.crt" \
  --mksquashfs-args='-comp zstd -Xcompression-level 6 -b 1M' "$content" "$output" 2>&1) || { echo "$log" >&2 && exit 1; }
