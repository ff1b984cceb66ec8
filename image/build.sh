#!/bin/bash
# Builds the SD-card image and its update bundle into build/. See docs/image.md.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/package/cache.sh
. scripts/package/cache.sh

case ${1:-} in
  '') ;;
  --fresh) fresh=yes ;;
  *) echo 'usage: npm run image -- [--fresh]' >&2 && exit 2 ;;
esac

as_root() {
  if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

scripts/install-system-packages.sh image/packages.txt
[ -z "${fresh:-}" ] || as_root rm -rf --one-file-system "$cache"/base-*

keys=$(image/bundle/make-key.sh)

version=$(node -p 'require("./package.json").version')
deb=$(scripts/package.sh arm64)
npx esbuild image/setup/main.ts --bundle --platform=node --format=esm --target=node20 --log-level=warning \
  --alias:yaml=./node_modules/yaml/browser/index.js --outfile=build/setup.mjs

as_root env EDGEBRIDGE_CACHE="$cache" DEBIAN_MIRROR="${DEBIAN_MIRROR:-}" NODE="$(command -v node)" \
  IMAGE_FOLDER_URL="${IMAGE_FOLDER_URL:-$(node -p 'url.pathToFileURL("build").href')}" \
  image/with-arm64.sh image/assemble.sh "$deb" build/setup.mjs "$keys" "$version" "build/edgebridge-$version-arm64"
rm build/setup.mjs
