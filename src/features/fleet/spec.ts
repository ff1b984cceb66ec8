import * as z from 'zod';
import type { MqttSessionConfig } from '../../connectors/mqtt/config.ts';
import { checked, duration, mqttRemote } from '../../core/fields.ts';
import type { FeatureSpec } from '../feature.ts';
import { publicKeysProblem, splitKeys } from './keys.ts';
import { siteNameProblem, siteTopic } from './topics.ts';

const MAX_KEYS = 32;

const schema = z
  .strictObject({
    remote: mqttRemote<MqttSessionConfig>().describe('The MQTT remote that leads to the centre.'),
    name: checked(siteNameProblem).describe("This site's name, which no other site of the fleet has."),
    trusted_keys: z
      .array(checked(publicKeysProblem))
      .max(MAX_KEYS)
      .default([])
      .describe('The public keys whose pushes this site takes. With none, it only reports its status.'),
    confirm_within: duration({ min: 1000, max: 8.64e7 })
      .prefault('2m')
      .describe('A pushed config that has not reached the centre again by then is rolled back.'),
  })
  .transform(({ remote, trusted_keys, ...rest }, context) => {
    const { session } = remote.options;
    if (session.will) {
      const message = "a connection has one will, and the fleet's says that the site is offline; remove the remote's";
      context.addIssue({ code: 'custom', path: ['remote'], message });
    }
    session.will = { topic: siteTopic(rest.name, 'status'), payload: '{"online":false}', qos: 1, retain: true };
    const keys = trusted_keys.flatMap(splitKeys);
    return { ...rest, remote: remote.id, keep_alive: session.keep_alive, trusted_keys: keys };
  })
  .describe('The box reports to a centre, and takes signed configs and updates from it, if this section is present.');

export type FleetConfig = z.output<typeof schema>;

export const spec: FeatureSpec = { schema };
