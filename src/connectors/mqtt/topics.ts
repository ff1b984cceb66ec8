import { topicFilterProblem, topicNameProblem } from '../../match/topic.ts';
import { fitsMqtt } from '../../protocol/mqtt/message.ts';

const SHARE_PREFIX = /^\$share\/[^/+#]+\/(?=.)/;

function characterProblem(text: string): string | undefined {
  return fitsMqtt(text) ? undefined : 'it contains a control character';
}

export function publishProblem(topic: string): string | undefined {
  const problem = topicNameProblem(topic) ?? characterProblem(topic);
  return problem && `not an MQTT topic: ${problem}`;
}

export function subscribeProblem(filter: string): string | undefined {
  const badShare = filter.startsWith('$share/') && !isShared(filter);
  const problem = badShare ? 'expected $share/GROUP/FILTER' : (topicFilterProblem(filter) ?? characterProblem(filter));
  return problem && `not an MQTT filter: ${problem}`;
}

export function isShared(filter: string): boolean {
  return SHARE_PREFIX.test(filter);
}

/** The part of a subscription's filter that topics are matched against. */
export function withoutShare(filter: string): string {
  return filter.replace(SHARE_PREFIX, '');
}
