import { Message } from '../../core/message.ts';
import { clockMark } from '../../core/wall-clock.ts';
import { topicNameProblem } from '../../match/topic.ts';
import { asOneLevel } from '../../pipeline/address.ts';
import { hasProvisionalSince, markSince, withTrueSince } from '../../pipeline/payload-times.ts';
import { ALERT_TOPICS, type AlertChange } from '../alert-access.ts';

/** ntfy and Telegram take about 4,000 characters. */
const MAX_DIGEST_BYTES = 3000;
const MAX_DIGEST_LINES = 20;
const MAX_LISTED_CHANGES = 1000;
const HEADERS = Object.freeze({ 'mqtt.content-type': 'application/json' });
/** It stays with a message that a flow republishes, so that no alert ever judges another. */
const VIA = Object.freeze([ALERT_TOPICS]);

/** A subject that came by HTTP or from a queue need not be a valid topic. */
export function topicOf({ alert, subject }: Pick<AlertChange, 'alert' | 'subject'>): string {
  const prefix = `${ALERT_TOPICS}${alert}/`;
  return topicNameProblem(prefix + subject) ? prefix + asOneLevel(Buffer.from(subject).toString()) : prefix + subject;
}

export function messageOf(change: AlertChange): Message {
  const payload = Buffer.from(JSON.stringify(change));
  return new Message({ subject: topicOf(change), payload, headers: HEADERS, qos: 1, via: VIA });
}

export function deletionOf(topic: string): Message {
  return new Message({ subject: topic, payload: Buffer.alloc(0), qos: 1, retained: true, via: VIA });
}

export const changeIn = (message: Message): AlertChange => message.json() as AlertChange;

function summaryOf(changes: readonly AlertChange[], name: string, firing: number, resolved: number): string {
  const counts = [firing > 0 && `${firing} firing`, resolved > 0 && `${resolved} resolved`].filter(Boolean);
  const lines = [`${name}: ${counts.join(', ')}`];
  let bytes = 0;
  for (const { message } of changes.slice(0, MAX_DIGEST_LINES)) {
    bytes += Buffer.byteLength(message) + 1;
    if (bytes > MAX_DIGEST_BYTES) break;
    lines.push(message);
  }
  const left = changes.length - (lines.length - 1);
  return [...lines, ...(left > 0 ? [`and ${left} more`] : [])].join('\n');
}

/** Several changes in the shape of one, so that a template which suits a change suits this too. */
export function digestOf(messages: readonly [Message, ...Message[]]): Message {
  const changes = messages.map(withTrueSince).map(changeIn);
  const [first] = changes as [AlertChange];
  const alert = changes.every((change) => change.alert === first.alert) ? first.alert : 'alerts';
  const outcomes = new Map(messages.map((message) => [message.subject, changeIn(message).state]));
  const firing = [...outcomes.values()].filter((state) => state === 'firing').length;
  const digest = {
    alert,
    subject: 'digest',
    state: firing > 0 ? 'firing' : 'resolved',
    value: changes.length,
    since: first.since,
    message: summaryOf(changes, alert, firing, outcomes.size - firing),
    changes: changes.slice(0, MAX_LISTED_CHANGES),
  } as const;
  return markSince(messageOf(digest), messages.every(hasProvisionalSince) ? clockMark() : undefined);
}
