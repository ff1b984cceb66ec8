import type { link as RheaLink, TerminusOptions } from 'rhea';
import type { Attempt } from '../redialer.ts';
import { describeCondition } from './connection.ts';
import type { Amqp10ReceiverOptions, Amqp10SenderOptions } from './spec.ts';

const REFUSAL_WAIT_MS = 1000;

export function terminus(options: Amqp10ReceiverOptions['receiver'] | Amqp10SenderOptions['sender']): TerminusOptions {
  const { address, durability_mode, routing } = options;
  return {
    address,
    durable: durability_mode,
    expiry_policy: durability_mode > 0 ? 'never' : undefined,
    capabilities: [routing === 'multicast' ? 'topic' : 'queue'],
  };
}

/** Resolves once the broker has accepted the link, and fails the attempt when the link ends. */
export function attached(link: RheaLink, attempt: Attempt): Promise<void> {
  const role = link.is_receiver() ? 'receiver' : 'sender';
  link.on(`${role}_close`, () => attempt.fail(describeCondition(link.error, 'the broker detached the link')));
  return new Promise((resolve, reject) => {
    attempt.onEnd(reject);
    // A refusal is an attach without the terminus, and then a detach that gives the reason (AMQP 1.0, 2.6.3).
    // Some servers leave the terminus out of an acceptance too.
    link.on(`${role}_open`, () => {
      if ((link.is_receiver() ? link.source : link.target)?.address) resolve();
      else setTimeout(resolve, REFUSAL_WAIT_MS).unref();
    });
  });
}
