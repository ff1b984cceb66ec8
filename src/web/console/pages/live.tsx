import type { VNode } from 'preact';
import { useRef, useState } from 'preact/hooks';
import { isLoopback, parseAddress } from '../../../core/address.ts';
import { payloadSource } from '../data/payload.ts';
import { plural } from '../format.ts';
import { useTick, useWindowEvent } from '../hooks.ts';
import { go, link } from '../route.ts';
import { Button, Snippet } from '../ui/controls.tsx';
import { Icon } from '../ui/icon.tsx';
import { Empty, Page } from '../ui/layout.tsx';
import type { PageProps } from './page.ts';
import { StreamSnippets } from './stream-snippets.tsx';
import { TopicDetail } from './topic-detail.tsx';
import { TopicList } from './topic-list.tsx';

function NoTopics({ mqtt }: { mqtt: string | undefined }): VNode {
  // A broker that the network can reach would refuse the simulator, which has no login.
  const maySimulate = isLoopback(parseAddress(mqtt ?? '')?.host ?? '');
  return (
    <div class="card">
      <Empty icon="live" title="No messages yet">
        {mqtt ? (
          <p>
            Every topic appears here as soon as something publishes to it. <a href={link('devices')}>Add a device</a>
            {maySimulate ? ', or try some made-up sensors:' : '.'}
          </p>
        ) : (
          <p>
            Topics appear here as receivers take them in. <a href={link('flow')}>Flow</a> shows whether they are
            connected.
          </p>
        )}
        {maySimulate && <Snippet text="edgebridge simulate" />}
      </Empty>
    </div>
  );
}

/** Rules and steps may look at the payload, so the latest one helps to tell which streams a topic reaches. */
function sampleOf(
  store: PageProps['store'],
  subject: string | undefined,
): { subject: string; payload: string } | undefined {
  return subject === undefined
    ? undefined
    : { subject, payload: payloadSource(store.topics.get(subject)?.payload ?? '', 0) };
}

export function LivePage({ store, status, argument: subject }: PageProps): VNode {
  useTick(250);
  const [query, setQuery] = useState('');
  const [showSnippets, setShowSnippets] = useState(false);
  const search = useRef<HTMLInputElement>(null);
  const { size } = store.topics;

  useWindowEvent('keydown', (event) => {
    if (event.key !== '/' || (event.target as Element).closest('input, textarea, dialog')) return;
    event.preventDefault();
    search.current?.focus();
  });

  const actions = (
    <Button icon="code" onClick={() => setShowSnippets(true)}>
      Use in your page
    </Button>
  );
  return (
    <Page
      fill
      title="Live"
      note={store.generation > 0 ? `${plural(size, 'topic')}, routed or not` : 'Loading…'}
      actions={actions}
    >
      {size === 0 && store.generation > 0 && <NoTopics mqtt={status.listeners.mqtt} />}
      {size > 0 && (
        <div class={subject === undefined ? 'live' : 'live chosen'}>
          <section class="card browser" aria-label="Topics">
            <label class="search">
              <Icon name="search" />
              <input
                ref={search}
                type="search"
                aria-label="Search topics"
                placeholder="Topic, field, or a filter with + and #"
                autocapitalize="off"
                value={query}
                onInput={(event) => setQuery(event.currentTarget.value)}
              />
              <kbd>/</kbd>
            </label>
            <TopicList store={store} query={query.trim()} chosen={subject} onChoose={(next) => go('live', next)} />
          </section>
          <section class="card detail" aria-label="Topic">
            {subject === undefined ? (
              <Empty icon="live" title="Choose a topic">
                <p>Then choose any field in it to see its chart, and pin that to a board.</p>
              </Empty>
            ) : (
              <TopicDetail key={subject} store={store} subject={subject} />
            )}
          </section>
        </div>
      )}
      {showSnippets && <StreamSnippets sample={sampleOf(store, subject)} onClose={() => setShowSnippets(false)} />}
    </Page>
  );
}
