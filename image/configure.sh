#!/bin/sh
# Runs inside the image's root, once the files of rootfs/ are in place.
set -eu

systemd-sysusers >/dev/null 2>&1
dpkg --install /tmp/edgebridge.deb >/tmp/dpkg.log 2>&1 || { cat /tmp/dpkg.log >&2 && exit 1; }
# The package made a key. Each card makes its own at first boot.
rm /etc/edgebridge/bridge.yaml

mkdir -p /boot/firmware /data /home/admin /var/lib/edgebridge
ln -s /etc/machine-id /var/lib/dbus/machine-id
echo LANG=C.UTF-8 >/etc/default/locale
# A new card's clock starts from the time of this file.
touch /usr/lib/clock-epoch
chmod 440 /etc/sudoers.d/admin
# Unlike mdns4_minimal, this resolves names such as mqtt.iot.local, and lets the router's DNS answer after it.
sed -i 's/^hosts:.*/hosts: files myhostname mdns4 dns/' /etc/nsswitch.conf

systemctl --quiet set-default multi-user.target
systemctl --quiet enable systemd-networkd.service edgebridge-setup.service edgebridge-announce.service \
  edgebridge-wifi.service
systemctl --quiet disable wpa_supplicant.service e2scrub_all.timer e2scrub_reap.service dpkg-db-backup.timer \
  systemd-networkd-wait-online.service
systemctl --quiet mask sshd-keygen.service systemd-firstboot.service systemd-remount-fs.service \
  systemd-journal-catalog-update.service
# Raspberry Pi Imager may add systemd.run= and this target to cmdline.txt. Its script cannot work on a read-only root,
# and when that fails systemd powers off, at every start.
mkdir -p /etc/systemd/system-generators
ln -s /dev/null /etc/systemd/system-generators/systemd-run-generator
ln -s /usr/lib/systemd/system/multi-user.target /etc/systemd/system/kernel-command-line.target
# Tells systemd that /etc and /var match /usr, so that it does not try to update them at each boot.
/usr/lib/systemd/systemd-update-done
