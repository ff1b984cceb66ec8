// SPDX-License-Identifier: MIT OR GPL-2.0
/*
 * The Pi 5's battery clock, which only its firmware can reach, and for which Debian's kernel has no driver. The kernel
 * takes its time from it when this loads, and sets it while a time server is in use.
 */
#include <linux/module.h>
#include <linux/of.h>
#include <linux/platform_device.h>
#include <linux/rtc.h>
#include <soc/bcm2835/raspberrypi-firmware.h>

#define TAG_READ_CLOCK 0x00030087
#define TAG_WRITE_CLOCK 0x00038087
#define REGISTER_SECONDS 0
/* 2026-01-01. With no battery the clock starts again from 1970, which must not replace the time saved on the card. */
#define EARLIEST_TRUE_TIME 1767225600

static int exchange(struct device *device, u32 tag, u32 *seconds)
{
	__le32 message[] = { cpu_to_le32(REGISTER_SECONDS), cpu_to_le32(*seconds) };
	int error = rpi_firmware_property(dev_get_drvdata(device), tag, message, sizeof(message));

	*seconds = le32_to_cpu(message[1]);
	return error;
}

static int read_time(struct device *device, struct rtc_time *time)
{
	u32 seconds = 0;
	int error = exchange(device, TAG_READ_CLOCK, &seconds);

	if (error)
		return error;
	if (seconds < EARLIEST_TRUE_TIME)
		return -EINVAL;
	rtc_time64_to_tm(seconds, time);
	return 0;
}

static int set_time(struct device *device, struct rtc_time *time)
{
	u32 seconds = rtc_tm_to_time64(time);

	return exchange(device, TAG_WRITE_CLOCK, &seconds);
}

static const struct rtc_class_ops operations = { .read_time = read_time, .set_time = set_time };

static int probe(struct platform_device *platform)
{
	struct device *device = &platform->dev;
	struct device_node *node = rpi_firmware_find_node();
	struct rpi_firmware *firmware;
	struct rtc_device *clock;

	if (!node)
		return -ENODEV;
	firmware = devm_rpi_firmware_get(device, node);
	of_node_put(node);
	if (!firmware)
		return -EPROBE_DEFER;
	dev_set_drvdata(device, firmware);

	clock = devm_rtc_allocate_device(device);
	if (IS_ERR(clock))
		return PTR_ERR(clock);
	clock->ops = &operations;
	clock->range_max = U32_MAX;
	return devm_rtc_register_device(clock);
}

static const struct of_device_id nodes[] = { { .compatible = "edgebridge,firmware-rtc" }, {} };
MODULE_DEVICE_TABLE(of, nodes);

static struct platform_driver clock_driver = {
	.probe = probe,
	.driver = { .name = "firmware-rtc", .of_match_table = nodes },
};
module_platform_driver(clock_driver);

MODULE_DESCRIPTION("The Raspberry Pi 5's battery clock");
MODULE_LICENSE("Dual MIT/GPL");
