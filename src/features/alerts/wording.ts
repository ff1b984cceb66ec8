// Alerts in words, for people.
import { formatSeconds } from '../../core/display.ts';
import { describeCondition } from '../../match/describe.ts';
import type { Rule } from './rule.ts';
import { fillTemplate } from './template.ts';
import type { Track } from './track.ts';

const span = (ms: number): string =>
  ms < 1000 ? `${Math.round(ms)}ms` : formatSeconds(ms / 1000).replace(/(?<=[a-z])0[a-z]$/, '');

const fieldName = ({ field = '$' }: Rule): string => field.replace(/^\$\.?/, '');

const nameOf = ({ rule, subject }: Track): string => `${subject} ${fieldName(rule)}`.trimEnd();

function testOf({ kind, config }: Rule): string {
  const { above, below, equals, match = [], silent_for = 0, gateway = [] } = config;
  switch (kind) {
    case 'above':
    case 'below':
      return `${kind} ${above ?? below}`;
    case 'equals':
      return `is ${equals}`;
    case 'match':
      return match.map(describeCondition).join(' and ');
    case 'silent_for':
      return silent_for === 'auto' ? 'silent for longer than usual' : `silent for ${span(silent_for)}`;
    case 'gateway':
      return gateway.includes('any') ? 'any trouble' : `trouble with ${gateway.join(' or ')}`;
  }
}

export function describeRule(rule: Rule): string {
  const { for: lasting, clear_at, repeat } = rule.config;
  const test = [rule.kind !== 'match' && fieldName(rule), testOf(rule), lasting && `for ${span(lasting)}`];
  return [
    test.filter(Boolean).join(' '),
    clear_at !== undefined && `clears at ${clear_at}`,
    repeat && `reminds every ${span(repeat)}`,
  ]
    .filter(Boolean)
    .join(', ');
}

function troubleOf(track: Track, lasted: number): string {
  const { rule, subject, plainValue: value } = track;
  switch (rule.kind) {
    case 'above':
    case 'below':
      return `${nameOf(track)} is ${value}, ${testOf(rule)}`;
    case 'equals':
      return `${nameOf(track)} is ${value}`;
    case 'match':
      return `${subject} has ${testOf(rule)}`;
    case 'silent_for':
      return `${nameOf(track)} has been silent for ${span(lasted)}`;
    case 'gateway':
      return String(value);
  }
}

export function firingText(track: Track, lasted: number): string {
  const { rule, subject, plainValue: value, quoted } = track;
  const { id, message, topic } = rule.config;
  if (message === undefined) return `${id}: ${troubleOf(track, lasted)}`;
  return fillTemplate(message, { alert: id, subject, value, quoted }, topic);
}

/** `firing` is what it said when it fired. */
export function resolvedText(track: Track, firing: string): string {
  const { rule, subject, plainValue: value } = track;
  const { id, message } = rule.config;
  if (rule.kind === 'gateway') return `Resolved: ${firing}`;
  const hasValue = value !== null && rule.kind !== 'silent_for';
  if (message !== undefined) return `Resolved: ${firing}${hasValue ? ` (now ${value})` : ''}`;
  if (rule.kind === 'silent_for') return `Resolved: ${id}: ${nameOf(track)} is reporting again`;
  return `Resolved: ${id}: ${hasValue ? `${nameOf(track)} is ${value}` : `${subject} is back to normal`}`;
}
