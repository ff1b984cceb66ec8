#!/bin/bash
# Builds the Debian packages, and prints their paths.
set -euo pipefail
usage='usage: npm run package -- [--no-build] [--out FOLDER] [--revision N] [arm64] [amd64]'
cd "$(dirname "$0")/.."
# shellcheck source=scripts/package/cache.sh
. scripts/package/cache.sh
umask 022

build=yes out=build revision=1 architectures=()
while [ $# -gt 0 ]; do
  case $1 in
    --no-build) build=no ;;
    --out) out=${2:?$usage} && shift ;;
    --revision) revision=${2:?$usage} && shift ;;
    arm64 | amd64) architectures+=("$1") ;;
    *) echo "$usage" >&2 && exit 2 ;;
  esac
  shift
done
[ ${#architectures[@]} -gt 0 ] || architectures=(arm64 amd64)

[ $build = no ] || npm run --silent build >&2
version=$(node -p 'require("./package.json").version')-$revision
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$out"

for arch in "${architectures[@]}"; do
  modules=$(cached "modules.$arch" "$(fingerprint package-lock.json scripts/package/modules.sh)" scripts/package/modules.sh "$arch")
  root=$work/$arch
  mkdir -p "$root"/{DEBIAN,usr/bin,usr/lib/edgebridge,usr/share/doc/edgebridge}

  cp -r dist package.json "$modules/node_modules" scripts/package/first-config "$root/usr/lib/edgebridge"
  find "$root/usr/lib/edgebridge/dist/uws" -type f ! -name "uws_linux_${arch/amd64/x64}_*" -delete
  cp "$root/usr/lib/edgebridge/dist/THIRD-PARTY-NOTICES.txt" "$root/usr/share/doc/edgebridge"
  ln -s ../lib/edgebridge/dist/edgebridge.js "$root/usr/bin/edgebridge"
  install -Dm644 systemd/edgebridge.service "$root/usr/lib/systemd/system/edgebridge.service"
  install -Dm644 systemd/edgebridge.sysusers "$root/usr/lib/sysusers.d/edgebridge.conf"
  install -Dm644 scripts/package/bridge.yaml "$root/usr/share/edgebridge/bridge.yaml"
  cp -r docs/. "$root/usr/share/doc/edgebridge"
  [ ! -e LICENSE ] || cp LICENSE "$root/usr/share/doc/edgebridge/copyright"
  chmod -R u=rwX,go=rX "$root"

  (cd "$root" && find usr -type f -exec md5sum {} + >DEBIAN/md5sums)
  install scripts/package/{postinst,prerm,postrm} "$root/DEBIAN"
  sed "s/@VERSION@/$version/; s/@ARCH@/$arch/; s/@SIZE@/$(du -sk "$root/usr" | cut -f1)/" \
    scripts/package/control >"$root/DEBIAN/control"

  deb=$out/edgebridge_${version}_$arch.deb
  dpkg-deb --root-owner-group -Zzstd -z9 --build "$root" "$deb" >/dev/null
  echo "$deb"
done
