import type { VNode } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import type { TopicStore } from '../data/topic-store.ts';
import { useTick } from '../hooks.ts';
import { Badge } from './controls.tsx';
import { Notice } from './layout.tsx';

/** The stream notices a silent link first, and the status a gateway that is up but does not serve. */
export function useOffline(store: TopicStore, statusIsOld: boolean): boolean {
  const [streamLost, setStreamLost] = useState(store.state === 'stale');
  useEffect(() => {
    const timer = setInterval(() => setStreamLost(store.state === 'stale'), 250);
    return () => clearInterval(timer);
  }, [store]);
  return streamLost || statusIsOld;
}

export function ConnectionBadge({ store }: { store: TopicStore }): VNode {
  useTick(250);
  if (store.state === 'live') return <Badge tone="good">Connected</Badge>;
  return store.state === 'connecting' ? <Badge>Connecting</Badge> : <Badge tone="bad">Offline</Badge>;
}

export function ConnectionNotice({
  store,
  statusIsOld = false,
}: {
  store: TopicStore;
  statusIsOld?: boolean;
}): VNode | null {
  if (!useOffline(store, statusIsOld)) return null;
  return (
    <div class="lost">
      <Notice tone="bad">The connection to the gateway is lost, so these values are old. Reconnecting…</Notice>
    </div>
  );
}
