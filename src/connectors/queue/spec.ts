import * as z from 'zod';
import { groupName, queueName } from '../../queue/name-schemas.ts';
import { queueNameOf, queueNameProblem } from '../../queue/names.ts';
import type { SenderConfig, TransportSpec } from '../spec.ts';

const receiverOptions = z.strictObject({
  queue: queueName.describe('The queue to consume, with or without `$queue/`.'),
  group: groupName.optional().describe("The consumer group to join. In the lists, the default is the receiver's id."),
});

const senderOptions = z.strictObject({
  queue: queueName.optional().describe('The queue for a binding that has no address. An address names a queue too.'),
});

export type QueueReceiverOptions = z.output<typeof receiverOptions>;
export type QueueSenderOptions = z.output<typeof senderOptions>;

export const spec: TransportSpec = {
  receiver: { options: receiverOptions, whenFull: 'wait' },
  sender: {
    options: senderOptions,
    kind: 'local',
    checkAddress: (address, { options }: SenderConfig<QueueSenderOptions>) => {
      if (address !== '') return queueNameProblem(queueNameOf(address).replaceAll(/\{[^}]*\}/g, 'x'));
      return options.queue ? undefined : "name a queue, in the binding's address or in the sender's options.queue";
    },
  },
};
