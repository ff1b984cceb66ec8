#!/bin/bash
# modules.sh ARCH FOLDER: installs the locked runtime dependencies for one Debian architecture.
set -euo pipefail
arch=$1 folder=$2

# The second value is the machine field of an ELF header.
case $arch in
  arm64) cpu=arm64 machine=183 ;;
  amd64) cpu=x64 machine=62 ;;
esac

cp package.json package-lock.json "$folder"
cd "$folder"
npm ci --prefix . --omit=dev --ignore-scripts --no-audit --no-fund --no-bin-links --loglevel=error \
  --os=linux --cpu="$cpu" --libc=glibc

# Some packages carry binaries for other platforms too.
find node_modules -name '*musl*.node' -delete
find node_modules -name '*.node' | while read -r binary; do
  if [ "$(od -An -j1 -N3 -c "$binary" | tr -d ' ')" != ELF ] || [ "$(od -An -j18 -N2 -tu2 "$binary")" -ne "$machine" ]; then
    rm "$binary"
  fi
done

# Nothing reads these at run time. Licences stay.
find node_modules -type f -regextype posix-extended -regex '.*\.([cm]?ts|map|md|c|cc|cpp|h)' \
  ! -iname '*licen[cs]e*' ! -iname 'notice*' -delete
find node_modules -type d -empty -delete
