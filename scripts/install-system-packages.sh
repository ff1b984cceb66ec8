#!/bin/sh
# Installs the Debian packages named in the given lists, one a line. With no lists: all that the system tests need.
set -eu
cd "$(dirname "$0")/.."

installers=
if [ $# -eq 0 ]; then
  set -- test/system/*/packages.txt
  installers=$(find test/system -name install.sh)
fi

missing=$(sed 's/#.*//' "$@" | tr -s ' \r\n' '\n' | sort -u | while read -r package; do
  [ -z "$package" ] || dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || echo "$package"
done)

if [ -n "$missing" ]; then
  if [ "$(id -u)" -eq 0 ]; then sudo=; else sudo=sudo; fi
  $sudo apt-get update -qq
  echo "$missing" | xargs $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends
fi

for installer in $installers; do "./$installer"; done
