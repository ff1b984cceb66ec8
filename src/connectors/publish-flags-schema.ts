import * as z from 'zod';

export const publishFlagFields = {
  qos: z
    .literal([0, 1, 2, 'source'], 'expected 0, 1, 2 or source')
    .default(1)
    .describe('The QoS to publish with. `source`: the one that it arrived with, or 1 if it did not arrive over MQTT.'),
  retain: z
    .literal([true, false, 'source'], 'expected true, false or source')
    .default(false)
    .describe('Whether the broker retains each message. `source`: if it arrived with the retain flag.'),
};
