#!/bin/bash
# assemble.sh DEB SETUP_PROGRAM KEYS VERSION OUTPUT_PREFIX: the part of the build that needs root and arm64.
set -euo pipefail
deb=$1 setup_program=$2 keys=$3 version=$4 output=$5
built=$(date -u +%FT%TZ)
# shellcheck source=scripts/package/cache.sh
. scripts/package/cache.sh
umask 022

step() { echo "image: $1 (at ${SECONDS} s)" >&2; }

step 'base system'
base=$(cached base "$(fingerprint image/base)" image/base/build.sh)
kernel=$(ls "$base/usr/lib/modules")
toolchain=$(cached toolchain "$kernel-$(fingerprint image/modules/toolchain.sh)" image/modules/toolchain.sh "$kernel")
modules=$(cached kernel-modules "$kernel-$(fingerprint image/modules)" image/modules/build.sh "$toolchain" "$kernel")
trimmed=$(cached trimmed "$(fingerprint image/trim "$base/var/lib/dpkg/status" "$modules"/*.ko)" \
  image/trim/build.sh "$base" "$modules")

work=$(mktemp -d "$cache/work.XXXXXX")
trap 'rm -rf --one-file-system "$work"' EXIT
root=$work/root

step 'installing edgebridge'
cp -a "$trimmed/root" "$root"
tar -C image/rootfs --owner=0 --group=0 --mode=u=rwX,go=rX -c . | tar -C "$root" -x
install -m644 "$setup_program" "$root/usr/lib/edgebridge-image/setup.mjs"
printf '{ "version": "%s", "built": "%s" }\n' "$version" "$built" >"$root/usr/lib/edgebridge-image/release.json"
cat "$keys"/*.crt >"$root/etc/rauc/keyring.pem"
cp "$deb" "$root/tmp/edgebridge.deb"
cp image/configure.sh "$root/tmp"
image/in-root.sh "$root" /tmp/configure.sh
rm -rf "$root"/tmp/*

step 'file systems'
mkfs.erofs --quiet -zlz4 "$work/root.erofs" "$root"
boot=$work/boot
cp -r "$trimmed/firmware" "$boot"
cp -r "$trimmed/kernel" "$boot/system-a"
image/boards/build.sh "$trimmed/trees" "$boot/system-a"
cp image/boot/{cmdline,trial-config}.txt "$boot/system-a"
paste -d' ' image/boot/{cmdline,trial-cmdline}.txt >"$boot/system-a/trial-cmdline.txt"
# For a bootloader that looks for overlays here whatever the system's folder is.
cp -r "$boot/system-a/overlays" "$boot"
cp image/boot/config.txt "$boot"
# A board that is told to read this file hangs if it is missing.
cp image/boot/config.txt "$boot/tryboot.txt"
for file in edgebridge-{setup,report}.txt; do
  # With this mark and these line ends, every Notepad shows the file properly and saves it as UTF-8.
  sed '1s/^/\xef\xbb\xbf/; s/$/\r/' "image/boot/$file" >"$boot/$file"
done
mkfs.vfat -C -F32 -n EDGEBRIDGE "$work/boot.vfat" $((256 * 1024)) >/dev/null
mcopy -s -i "$work/boot.vfat" "$boot"/* ::
# Block and journal sizes suit the card that it will grow to fill.
mke2fs -q -t ext4 -L data -b 4096 -i 65536 -J size=16 -m 1 -e remount-ro "$work/data.ext4" 64M >/dev/null
mkdir "$work/empty"
genimage --loglevel 0 --config image/genimage.cfg --inputpath "$work" --outputpath "$work" \
  --rootpath "$work/empty" --tmppath "$work/tmp" >/dev/null

step 'update bundle'
image/bundle/build.sh "$work/root.erofs" "$boot/system-a" "$version" "$built" "$keys" "$output.raucb"

step 'compressing'
sha256sum <"$work/card.img" >"$work/card.sha256" &
xz -0 --threads=0 --stdout "$work/card.img" >"$work/card.img.xz"
mv "$work/card.img.xz" "$output.img.xz"
(cd "$(dirname "$output")" && sha256sum "$(basename "$output").img.xz") >"$output.img.xz.sha256"
wait $!
manifest=$(<image/imager-manifest.json)
fill() { manifest=${manifest//"$1"/"$2"}; }
fill @FOLDER@ "${IMAGE_FOLDER_URL%/}"
fill @NAME@ "$(basename "$output")"
fill @DATE@ "$(date -u +%F)"
fill @CARD_SHA256@ "$(cut -c1-64 "$work/card.sha256")"
fill '"@CARD_BYTES@"' "$(stat -c %s "$work/card.img")"
fill '"@DOWNLOAD_BYTES@"' "$(stat -c %s "$output.img.xz")"
echo "$manifest" >"$output.rpi-imager-manifest"
cp src/web/console/icon.svg "$(dirname "$output")/edgebridge.svg"
{
  dpkg-query --admindir="$root/var/lib/dpkg" --show --showformat='deb ${Package} ${Version}\n'
  sed -n 's/^==== /npm /p' "$root/usr/lib/edgebridge/dist/THIRD-PARTY-NOTICES.txt"
  find "$root/usr/lib/edgebridge/node_modules" -regextype posix-extended \
    -regex '.*/node_modules/(@[^/]+/)?[^/]+/package.json' -print0 |
    xargs -0 "$NODE" -e 'for (const p of process.argv.slice(1).map(require)) console.log("npm", p.name, p.version)' |
    sort -u
} >"$output.packages.txt"
for file in "$output".{img.xz,raucb}; do step "wrote $file, $(du -m "$file" | cut -f1) MiB"; done
