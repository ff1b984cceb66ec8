#!/bin/bash
# build.sh BASE MODULES FOLDER: fills FOLDER/root with the base system, less what a gateway never uses and with our own
# kernel modules. FOLDER/firmware, FOLDER/kernel and FOLDER/trees get what the boot drive is made from.
set -euo pipefail
base=$1 own_modules=$2 root=$3/root firmware=$3/firmware kernel=$3/kernel trees=$3/trees
here=$(dirname "$(realpath "$0")")

cp -a "$base" "$root"
mkdir "$firmware" "$kernel" "$trees"
version=$(ls "$root/usr/lib/modules")
modules=$root/usr/lib/modules/$version

cp "$root"/usr/lib/raspi-firmware/{bootcode.bin,start.elf,start4.elf,fixup.dat,fixup4.dat} "$firmware"
cp "$root/usr/share/doc/raspi-firmware/copyright" "$firmware/firmware-licence.txt"
cp "$root/boot/vmlinuz-$version" "$kernel/vmlinuz"
cp "$root/usr/lib/linux-image-$version"/broadcom/bcm2*-rpi-*.dtb "$trees"
install -D -m644 -t "$modules/updates" "$own_modules"/*.ko

rm -rf "$modules"/kernel/drivers/{infiniband,comedi,net/can,net/dsa,gpu/drm/{amd,i915,msm,nouveau,radeon,xe}} \
  "$modules"/kernel/drivers/media/{dvb-frontends,pci,tuners,usb} \
  "$modules"/kernel/fs/{afs,bcachefs,btrfs,ceph,gfs2,nfsd,ocfs2,xfs}
find "$modules/kernel/drivers/net/ethernet" -mindepth 1 -maxdepth 1 ! -name broadcom ! -name cadence -exec rm -rf {} +
"$here/../in-root.sh" "$root" depmod "$version"

# An SD slot or USB port also needs its clocks, regulators, pins and interrupt controllers, and QEMU shows none of
# that. So the RAM disk gets the driver of every device in the boards' own device trees, but for picture and sound.
# Ethernet is left to the root as well, where the drivers of its transceivers are.
board_modules() {
  for tree in "$trees"/*.dtb; do dtc -q -I dtb -O dts "$tree"; done |
    sed -n 's/.*compatible = "\(.*\)";/\1/p' | sed 's/\\0/\n/g; s/", "/\n/g' |
    awk 'NR == FNR { wanted["of:N*T*C" $0]; next } $2 in wanted { print $3 }' - "$modules/modules.alias" |
    grep -Ev '^(vc4|v3d|vchiq|snd_|pisp_|rp1_cfe|hci_uart|genet|macb|mdio_)' | sort -u
}
cat >"$root/etc/initramfs-tools/hooks/boards" <<HOOK
#!/bin/sh
[ "\$1" != prereqs ] || exit 0
. /usr/share/initramfs-tools/hook-functions
manual_add_modules $({ board_modules && grep '^[a-z]' "$here/boot-modules.txt"; } | paste -sd' ')
HOOK
chmod +x "$root/etc/initramfs-tools/hooks/boards"
cp -r "$here/initramfs/." "$root/etc/initramfs-tools"
printf 'BOOT=card\nMODULES=list\nRESUME=none\nFSTYPE=erofs\n' >"$root/etc/initramfs-tools/conf.d/boards"
"$here/../in-root.sh" "$root" mkinitramfs -o /boot/initrd.img "$version"
mv "$root/boot/initrd.img" "$kernel"

rm -rf "${root:?}"/boot/* "$root/usr/lib/raspi-firmware" "$root/usr/lib/linux-image-$version" "$modules"/{dtb,vmlinuz*} \
  "$root"/{vmlinuz,initrd.img}* "$root"/var/{cache,log}/* "$root"/etc/apt
# What the build machine left behind, and what no two cards may share.
rm -f "$root"/etc/{hostname,hosts} "$root"/etc/ssh/ssh_host_* "$root/var/lib/systemd/random-seed"
