#!/bin/bash
# Runs the recipes that need large programs, which it installs once. Two of them need Python 3.13, as $PYTHON or python3.13.
set -euo pipefail
cd "$(dirname "$0")/../.."
# shellcheck source=scripts/package/cache.sh
. scripts/package/cache.sh
scripts/install-system-packages.sh test/recipes/packages.txt

install_programs() {
  cd "$1"
  npm install --prefix . --prefer-offline --ignore-scripts --no-audit --no-fund --loglevel=error \
    node-red@4.1.18 zigbee2mqtt@2.14.1 sparkplug-client@3.2.4
  python3 -m venv uv
  uv/bin/pip install --quiet uv
  uv/bin/uv venv --quiet --no-python-downloads --python "${PYTHON:-python3.13}" home-assistant
  uv/bin/uv pip install --quiet --python home-assistant homeassistant==2025.4.4 paho-mqtt==2.1.0
  uv/bin/uv venv --quiet --no-python-downloads --python "${PYTHON:-python3.13}" esphome
  uv/bin/uv pip install --quiet --python esphome esphome==2026.10.0
}

RECIPE_PROGRAMS=$(cached recipes "$(fingerprint test/recipes/run.sh)" install_programs)
export RECIPE_PROGRAMS

# With only a loopback interface, these programs can neither call home nor search the LAN.
exec unshare --map-root-user --net sh -c 'ip link set lo up && exec npx vitest run --project recipes "$@"' sh "$@"
