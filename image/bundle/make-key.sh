#!/bin/bash
# make-key.sh [FOLDER]: prints the folder of the key that signs updates, and makes that key if it is not there.
set -euo pipefail
folder=${1:-${EDGEBRIDGE_KEYS:-${XDG_CONFIG_HOME:-$HOME/.config}/edgebridge/update-keys}}
echo "$folder"
[ ! -e "$folder/signing.key" ] || exit 0

umask 077
mkdir -p "$folder"
# A box in the field cannot be told to renew it, so it outlasts the box.
openssl req -x509 -newkey rsa:3072 -nodes -days 36500 -subj "/CN=edgebridge updates $(openssl rand -hex 4)" \
  -keyout "$folder/signing.key.new" -out "$folder/signing.crt" 2>/dev/null
mv "$folder/signing.key.new" "$folder/signing.key"
echo "image: made a signing key in $folder. Back it up: your boxes take only updates that it signed." >&2
