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
ln -sf /run/edgebridge-image/localtime /etc/localtime
# Debian has no firmware for one of the Zero 2 W's two radios. Its owner puts Raspberry Pi's on the boot drive.
mkdir -p /usr/lib/firmware/updates/brcm
for ending in bin clm_blob txt; do
  ln -s /boot/firmware/brcmfmac43436-sdio.$ending /usr/lib/firmware/updates/brcm/brcmfmac43430b0-sdio.$ending
done
# Debian lets every user control RAUC. The gateway asks through edgebridge-update.path instead.
sed -i 's/<policy context="default">/<policy user="root">/' /usr/share/dbus-1/system.d/de.pengutronix.rauc.conf
chmod 440 /etc/sudoers.d/admin
# Unlike mdns4_minimal, this resolves names such as mqtt.iot.local, and lets the router's DNS answer after it.
sed -i 's/^hosts:.*/hosts: files myhostname mdns4 dns/' /etc/nsswitch.conf

systemctl --quiet set-default multi-user.target
systemctl --quiet enable systemd-networkd.service edgebridge-setup.service edgebridge-announce.service \
  edgebridge-wifi.service edgebridge-warnings.service edgebridge-update.path edgebridge-trial.service
systemctl --quiet disable wpa_supplicant.service e2scrub_all.timer e2scrub_reap.service dpkg-db-backup.timer \
  systemd-networkd-wait-online.service
systemctl --quiet mask sshd-keygen.service systemd-firstboot.service systemd-remount-fs.service \
  systemd-journal-catalog-update.service systemd-pstore.service
# Tells systemd that /etc and /var match /usr, so that it does not try to update them at each boot.
/usr/lib/systemd/systemd-update-done
