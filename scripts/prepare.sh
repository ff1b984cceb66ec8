#!/bin/sh
# npm runs this after `npm ci`, before `npm pack`, and in the clone that it makes to install from a git URL.
set -eu

# To build a git URL, npm starts `npm install` in its clone. Under `npm install -g` that inherits the flag (npm/cli#3692):
# it installs none of the build's tools, moves the real installation aside, and links the clone in its place.
# Moving it back is safe because package.json has `bundleDependencies`: npm unpacks such a package before any of its
# dependencies, so nothing is being written there meanwhile.
if [ "${npm_config_global:-}" = true ] && [ -n "${_PACOTE_NO_PREPARE_:-}" ]; then
  installed=${npm_config_global_prefix:?}/lib/node_modules
  for aside in "$installed"/.edgebridge-*; do
    # An older version that is being replaced lies aside too, and only that has a manifest yet.
    if [ -d "$aside" ] && [ ! -e "$aside/package.json" ]; then
      rm "$installed/edgebridge"
      mv "$aside" "$installed/edgebridge"
    fi
  done
  npm ci --global=false --include=dev --ignore-scripts --no-audit --no-fund
fi

npm run --global=false build
