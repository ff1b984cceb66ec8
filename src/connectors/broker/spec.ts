import * as z from 'zod';
import { QUEUE_PREFIX } from '../../broker/queue-hook.ts';
import { checked } from '../../core/fields.ts';
import { topicFilterProblem, topicNameProblem } from '../../match/topic.ts';
import { publishFlagFields } from '../publish-flags-schema.ts';
import type { Check, TransportSpec } from '../spec.ts';

function reservedProblem(topic: string): string | undefined {
  if (topic.startsWith(QUEUE_PREFIX)) return 'queues are reached with `transport: queue`';
  return topic.startsWith('$share/') ? 'a route takes every message, so it has no use for $share/' : undefined;
}

const topicProblem = (topic: string): string | undefined => topicNameProblem(topic) ?? reservedProblem(topic);

const topicSchema = z.strictObject({
  topic: checked((filter) => topicFilterProblem(filter) ?? reservedProblem(filter)).describe('An MQTT topic filter.'),
});

const senderSchema = z.strictObject({
  default_topic: checked(topicProblem)
    .optional()
    .describe("The topic when the binding has no address. With neither, it is the message's subject."),
  ...publishFlagFields,
});

export type BrokerTopic = z.output<typeof topicSchema>;
export type BrokerSenderOptions = z.output<typeof senderSchema>;

const needsBroker: Check<unknown> = (_part, report, config) => {
  if (!config.broker) report(['transport'], 'the embedded broker is off: add a `broker:` section');
};

export const spec: TransportSpec = {
  receiver: {
    options: z.strictObject({}),
    topic: topicSchema,
    filtersTopics: true,
    announced: true,
    whenFull: 'refuse',
    check: needsBroker,
  },
  sender: {
    options: senderSchema,
    kind: 'local',
    check: needsBroker,
    checkAddress: (address) => (address === '' ? undefined : topicProblem(address)),
  },
};
