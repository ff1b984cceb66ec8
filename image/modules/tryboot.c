// SPDX-License-Identifier: MIT OR GPL-2.0
/*
 * Loading this module asks the Raspberry Pi's firmware to read tryboot.txt in place of config.txt at the next start,
 * once. Raspberry Pi's own kernel does that for `reboot "0 tryboot"`. Debian's has no way to reach the firmware from
 * a program.
 */
#include <linux/module.h>
#include <linux/of.h>
#include <soc/bcm2835/raspberrypi-firmware.h>

#define TAG_SET_REBOOT_FLAGS 0x00038064
#define FLAG_TRYBOOT 1

static int __init tryboot_init(void)
{
	struct device_node *node = rpi_firmware_find_node();
	struct rpi_firmware *firmware;
	__le32 flags = cpu_to_le32(FLAG_TRYBOOT);
	int error;

	if (!node)
		return -ENODEV;
	firmware = rpi_firmware_get(node);
	of_node_put(node);
	if (!firmware)
		return -ENODEV;

	error = rpi_firmware_property(firmware, TAG_SET_REBOOT_FLAGS, &flags, sizeof(flags));
	rpi_firmware_put(firmware);
	return error;
}
module_init(tryboot_init);

static void __exit tryboot_exit(void)
{
}
module_exit(tryboot_exit);

MODULE_DESCRIPTION("Sets the Raspberry Pi firmware's one-shot tryboot flag");
MODULE_LICENSE("Dual MIT/GPL");
