import type { VNode } from 'preact';
import type { TopicStore } from '../data/topic-store.ts';
import { useTick } from '../hooks.ts';
import { Badge } from './controls.tsx';
import { Notice } from './layout.tsx';

export function ConnectionBadge({ store }: { store: TopicStore }): VNode {
  useTick(250);
  if (store.state === 'live') return <Badge tone="good">Connected</Badge>;
  return store.state === 'connecting' ? <Badge>Connecting</Badge> : <Badge tone="bad">Offline</Badge>;
}

export function ConnectionNotice({ store }: { store: TopicStore }): VNode | null {
  useTick(250);
  if (store.state !== 'stale') return null;
  return <Notice tone="bad">The connection to the gateway is lost, so these values are old. Reconnecting…</Notice>;
}
