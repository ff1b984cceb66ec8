#!/bin/sh
# Installs moto, the stand-in for SQS, into a virtual environment that is kept between runs.
set -eu
venv="${XDG_CACHE_HOME:-$HOME/.cache}/edgebridge/moto"
[ -e "$venv/installed" ] && exit 0
python3 -m venv --clear "$venv"
"$venv/bin/pip" install --quiet 'moto[sqs]==5.1.22' flask flask-cors
touch "$venv/installed"
