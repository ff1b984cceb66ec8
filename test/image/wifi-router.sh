#!/bin/sh
# wifi-router.sh NAME PASSWORD: run in the guest. Gives it a simulated radio, and a WPA2 network with no DHCP server.
set -eu
if [ ! -e /run/netns/router ]; then
  modprobe mac80211_hwsim radios=2
  ip netns add router
  iw phy "$(cat /sys/class/net/wlan1/phy80211/name)" set netns name router
fi
while ip netns pids router | xargs kill 2>/dev/null; do sleep 1; done
wpa_passphrase "$1" "$2" | sed '/#psk/d; s/^}/mode=2\nfrequency=2412\nproto=RSN\npairwise=CCMP\nkey_mgmt=WPA-PSK\n}/' >/run/router.conf
ip netns exec router wpa_supplicant -B -i wlan1 -c /run/router.conf
