#!/bin/sh
# The soak needs root for its memory cap and its small disk, which it mounts in a namespace of its own.
set -eu
cd "$(dirname "$0")/../.."

scripts/install-system-packages.sh scripts/soak/packages.txt
test/system/sqs/install.sh
npm run --silent build
if [ "$(id -u)" -eq 0 ]; then sudo=; else sudo="sudo --preserve-env=HOME,XDG_CACHE_HOME"; fi
exec $sudo unshare --mount "$(command -v node)" --import tsx scripts/soak/main.ts "$@"
