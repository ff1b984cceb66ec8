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
import { newStream, type Source, sourcesOf } from './new-stream.ts';
import { SNIPPETS } from './page-snippets.ts';

type Explained = { routes: RouteExplanation[] };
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

/** Which streams carry the topic depends on where it comes in, which only the user can know for sure. */
function Chooser(
  props: ChooserProps & { chosen: Source | undefined; setChosen(source: Source | undefined): void },
): VNode {
  const { status, sample, chosen, setChosen } = props;
  const anywhere = useAnswer<Explained>('/explain', sample, 0);
  const sources = sample && anywhere.data ? sourcesOf(status, anywhere.data.routes) : [];
  const source = chosen ?? sources[0];
  const outside = useAnswer<Explained>('/explain', source?.id && { ...sample, from: source.id }, 0);
  const { data, error, current } = source?.id ? outside : anywhere;
  const isElsewhere = ({ receiver_id }: RouteExplanation): boolean =>
    !source?.id && sources.some(({ id }) => id === receiver_id);
  const routes = data?.routes.filter((route) => !isElsewhere(route)) ?? [];
  return (
    <>
      {sources.length > 1 && (
        <Select
          label="It comes from"
          value={source?.id}
          options={sources.map(({ id }) => [id, id ?? "This box's broker"])}
          onChange={(next) => setChosen(sources.find(({ id }) => id === next))}
        />
      )}
      {error && <Notice tone="bad">{error.message}</Notice>}
      {!error && (current ? <Streams {...props} {...{ source, routes }} /> : <p class="muted">Loading…</p>)}
    </>
  );
}

interface StreamsProps extends ChooserProps {
  source: Source | undefined;
  routes: readonly RouteExplanation[];
}

function Streams({ status, first, sample, source, routes, propose }: StreamsProps): VNode {
  const [id, setId] = useState(first);
  const [style, setStyle] = useState<Style>('Page');
  const address = useDashboardAddress(status);
  if (!address) return <p class="muted">Loading…</p>;

  const reached = routes.flatMap(({ deliveries }) => deliveries.map(({ sender_id }) => sender_id));
  const streams = status.streams.filter((one) => !sample || reached.includes(one.id));
  const stream = streams.find((one) => one.id === id) ?? streams.find(({ open }) => !open) ?? streams[0];
  const topic = sample?.subject;
  const make = <Button onClick={() => propose(newStream(status, topic ?? '#', source))}>Make a stream</Button>;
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
  // Here, so that it outlasts a change of the config.
  const [chosen, setChosen] = useState<Source>();
  const [proposal, setProposal] = useState<{ config: ConfigReply; text: string }>();

  async function propose(amendment: Amendment): Promise<void> {
    const config = await admin<ConfigReply>('GET', '/config');
    const { base, text } = await admin<{ base: string; text: string }>('POST', '/config/amend', amendment);
    if (base !== config.hash) throw new Error('the config has just changed; try again');
    setProposal({ config, text });
  }
  async function applied(): Promise<void> {
    await refresh();
    toast('Applied');
  }

  return (
    <>
      <Dialog wide title={`Use ${sample?.subject ?? 'a stream'} in your own page`} onClose={props.onClose}>
        {status ? (
          <Chooser key={status.config.hash} {...props} {...{ sample, status, propose, chosen, setChosen }} />
        ) : (
          <p class="muted">Loading…</p>
        )}
      </Dialog>
      {proposal && <ApplyDialog {...proposal} onDone={applied} onClose={() => setProposal(undefined)} />}
    </>
  );
}
