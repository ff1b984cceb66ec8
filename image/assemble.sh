#!/bin/bash
# assemble.sh DEB SETUP_PROGRAM OUTPUT_PREFIX: the part of the build that needs root and arm64.
set -euo pipefail
deb=$1 setup_program=$2 output=$3
# shellcheck source=scripts/package/cache.sh
. scripts/package/cache.sh
umask 022

step() { echo "image: $1 (at ${SECONDS} s)" >&2; }

step 'base system'
base=$(cached base "$(fingerprint image/base)" image/base/build.sh)
trimmed=$(cached trimmed "$(fingerprint image/trim "$base/var/lib/dpkg/status")" image/trim/build.sh "$base")

work=$(mktemp -d "$cache/work.XXXXXX")
trap 'rm -rf --one-file-system "$work"' EXIT
root=$work/root

step 'installing edgebridge'
cp -a "$trimmed/root" "$root"
tar -C image/rootfs --owner=0 --group=0 --mode=u=rwX,go=rX -c . | tar -C "$root" -x
install -m644 "$setup_program" "$root/usr/lib/edgebridge-image/setup.mjs"
cp "$deb" "$root/tmp/edgebridge.deb"
cp image/configure.sh "$root/tmp"
image/in-root.sh "$root" /tmp/configure.sh
rm -rf "$root"/tmp/*

step 'file systems'
mkfs.erofs --quiet -zlz4 "$work/root.erofs" "$root"
mkfs.vfat -C -F32 -n EDGEBRIDGE "$work/boot.vfat" $((256 * 1024)) >/dev/null
mcopy -i "$work/boot.vfat" "$trimmed"/boot/* image/boot/{config,cmdline}.txt ::
# With this mark and these line ends, every Notepad shows the file properly and saves it as UTF-8.
sed '1s/^/\xef\xbb\xbf/; s/$/\r/' image/boot/edgebridge-setup.txt >"$work/edgebridge-setup.txt"
mcopy -i "$work/boot.vfat" "$work/edgebridge-setup.txt" ::
# Block and journal sizes suit the card that it will grow to fill.
mke2fs -q -t ext4 -L data -b 4096 -i 65536 -J size=16 -m 1 -e remount-ro "$work/data.ext4" 64M >/dev/null
mkdir "$work/empty"
genimage --loglevel 0 --config image/genimage.cfg --inputpath "$work" --outputpath "$work" \
  --rootpath "$work/empty" --tmppath "$work/tmp" >/dev/null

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
  find "$root/usr/lib/edgebridge/node_modules" -regextype posix-extended \
    -regex '.*/node_modules/(@[^/]+/)?[^/]+/package.json' -print0 |
    xargs -0 "$NODE" -e 'for (const p of process.argv.slice(1).map(require)) console.log("npm", p.name, p.version)' |
    sort -u
} >"$output.packages.txt"
step "wrote $output.img.xz, $(du -m "$output.img.xz" | cut -f1) MiB"
