import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { ConfigReply, Status, StreamState } from '../../../features/admin/shapes.ts';
import type { Amendment } from '../../../features/config-control.ts';
import type { RouteExplanation } from '../../../pipeline/explain.ts';
import type { DashboardAddress } from '../addresses.ts';
import { admin } from '../api.ts';
import { useAnswer, useDashboardAddress, usePoll } from '../hooks.ts';
import { Button, Download, Input, Segments, Select, Snippet } from '../ui/controls.tsx';
import { Dialog } from '../ui/dialog.tsx';
import { Notice } from '../ui/layout.tsx';
import { toast } from '../ui/toasts.tsx';
import { ApplyDialog } from './config-review.tsx';
import { SNIPPETS } from './page-snippets.ts';

type Style = keyof typeof SNIPPETS;
const STYLES = Object.keys(SNIPPETS).map((name) => [name as Style, name] as const);

interface SnippetsProps {
  /** The id of the stream to start with. */
  first?: string;
  /** The one topic that the page is to show, and a payload that it has had. */
  sample?: { subject: string; payload: string };
  onClose(): void;
}

interface ChooserProps extends SnippetsProps {
  status: Status;
  propose(amendment: Amendment): Promise<void>;
}

/** A flow from wherever the topic comes in to a stream of its own, with a new key. */
function newStream(status: Status, topic: string, routes: readonly RouteExplanation[]): Amendment {
  const isBroker = (id: string): boolean => status.parts.some((part) => part.id === id && part.transport === 'broker');
  const taking = routes.filter(({ received, after }) => received && !after);
  const outside = taking.some(({ receiver_id }) => isBroker(receiver_id)) ? undefined : taking[0];
  const from = outside ? { [outside.flow ? 'remote' : 'receiver']: outside.receiver_id, topic } : topic;
  const name =
    topic
      .replace(/[^A-Za-z0-9]+/g, '-')
      .slice(0, 60)
      .replace(/^-|-$/g, '') || 'page';
  let stream = `/events/${name}`;
  for (let number = 2; status.streams.some(({ path }) => path === stream); number++)
    stream = `/events/${name}-${number}`;
  const digits = [...crypto.getRandomValues(new Uint8Array(16))].map((byte) => byte.toString(16).padStart(2, '0'));
  return { flow: { from, to: { stream, api_key: `k${digits.join('')}` } } };
}

function AllowOrigin({ propose }: Pick<ChooserProps, 'propose'>): VNode {
  const [address, setAddress] = useState('');
  async function allow(): Promise<void> {
    const given = address.trim();
    const origin = /^(https?:\/\/)?([^\s/?#]+)/i.exec(given);
    if (!origin || given.startsWith('file:'))
      throw new Error('give the address of a web server, such as http://panel.lan:3000');
    await propose({ origin: new URL(origin[1] ? origin[0] : `http://${origin[2]}`).origin });
  }
  return (
    <div class="row">
      <Input
        label="If a web server will serve it, its address"
        placeholder="http://panel.lan:3000"
        value={address}
        onInput={setAddress}
      />
      <Button disabled={!address.trim()} onClick={allow}>
        Allow that address
      </Button>
    </div>
  );
}

interface SnippetProps {
  stream: StreamState;
  topic: string | undefined;
  style: Style;
  address: DashboardAddress;
}

function StreamSnippet({ stream, topic, style, address }: SnippetProps): VNode | undefined {
  const { data } = usePoll<{ key?: string }>(`/streams/${encodeURIComponent(stream.id)}/key`);
  if (!data) return undefined;
  const key = stream.open ? undefined : (data.key ?? 'THE_KEY_IN_ITS_CREDENTIALS_FILE');
  const text = SNIPPETS[style]({ ...stream, url: address.url, key, topic });
  return (
    <>
      <Snippet text={text} />
      <div class="heading">
        {data.key && <p class="muted">It holds the stream's key, so whoever can see it can read the stream.</p>}
        {style === 'Page' && (
          <Download name="page.html" href={`data:text/html;charset=utf-8,${encodeURIComponent(text)}`}>
            Save the page
          </Download>
        )}
      </div>
    </>
  );
}

function Chooser({ status, first, sample, propose }: ChooserProps): VNode {
  const [id, setId] = useState(first);
  const [style, setStyle] = useState<Style>('Page');
  const address = useDashboardAddress(status);
  const explained = useAnswer<{ routes: RouteExplanation[] }>('/explain', sample, 0);
  if (explained.error) return <Notice tone="bad">{explained.error.message}</Notice>;
  if (!address || !explained.current) return <p class="muted">Loading…</p>;

  const routes = explained.data?.routes ?? [];
  const reached = routes.flatMap(({ deliveries }) => deliveries.map(({ sender_id }) => sender_id));
  const streams = status.streams.filter((one) => !sample || reached.includes(one.id));
  const stream = streams.find((one) => one.id === id) ?? streams.find(({ open }) => !open) ?? streams[0];
  const topic = sample?.subject;
  const make = <Button onClick={() => propose(newStream(status, topic ?? '#', routes))}>Make a stream</Button>;
  if (!stream) {
    return (
      <Notice tone="warn" actions={make}>
        {topic ? `No stream carries ${topic} yet.` : 'There are no streams yet.'}
      </Notice>
    );
  }
  return (
    <>
      <div class="row">
        <Select label="Stream" value={stream.id} options={streams.map((one) => [one.id, one.id])} onChange={setId} />
        <Segments label="Kind of snippet" value={style} options={STYLES} onChange={setStyle} />
      </div>
      {address.localOnly && (
        <Notice tone="warn">
          Only this machine can reach the stream. For other devices, set <code>http.stream_listen</code> to{' '}
          <code>0.0.0.0:8081</code>.
        </Notice>
      )}
      {stream.open && style !== 'curl' && (
        <Notice tone="warn" actions={make}>
          This stream has no key, so a page that is opened as a file cannot read it. A new one gets a key.
        </Notice>
      )}
      <StreamSnippet key={stream.id} {...{ stream, topic, style, address }} />
      {style !== 'curl' && <AllowOrigin propose={propose} />}
    </>
  );
}

export function StreamSnippets(props: SnippetsProps): VNode {
  const [{ sample }] = useState(props);
  const { data: status, refresh } = usePoll<Status>('/status', 5000);
  const [proposal, setProposal] = useState<{ config: ConfigReply; text: string }>();

  async function propose(amendment: Amendment): Promise<void> {
    const config = await admin<ConfigReply>('GET', '/config');
    const { base, text } = await admin<{ base: string; text: string }>('POST', '/config/amend', amendment);
    if (base !== config.hash) throw new Error('the config has just changed; try again');
    setProposal({ config, text });
  }
  function applied(): void {
    toast('Applied');
    refresh();
  }

  return (
    <>
      <Dialog wide title={`Use ${sample?.subject ?? 'a stream'} in your own page`} onClose={props.onClose}>
        {status && <Chooser key={status.config.hash} {...props} {...{ sample, status, propose }} />}
      </Dialog>
      {proposal && <ApplyDialog {...proposal} onDone={applied} onClose={() => setProposal(undefined)} />}
    </>
  );
}
