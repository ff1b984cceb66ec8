#!/bin/sh
# Installs stream clients that others wrote, into a folder that is kept between runs.
set -eu
clients="${XDG_CACHE_HOME:-$HOME/.cache}/edgebridge/stream-clients"
[ -e "$clients/installed" ] && exit 0
python3 -m venv --clear "$clients"
"$clients/bin/pip" install --quiet httpx==0.28.1 httpx-sse==0.4.1 websockets==15.0.1
npm install --silent --ignore-scripts --prefix "$clients" htmx.org@2.0.4 htmx-ext-sse@2.2.3
touch "$clients/installed"
