import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { StreamState } from '../../../features/admin/shapes.ts';
import { GATEWAY_URL } from '../api.ts';
import { usePoll } from '../hooks.ts';
import { link } from '../route.ts';
import { Segments, Select, Snippet } from '../ui/controls.tsx';
import { Dialog } from '../ui/dialog.tsx';

/** Safe inside a script element too. */
const quoted = (text: string): string => JSON.stringify(text).replaceAll('<', '\\u003c');
const shellQuoted = (text: string): string => `'${text.replaceAll("'", `'\\''`)}'`;

/** The client takes its origin for the gateway, which is wrong under a reverse proxy's prefix. */
function connectOptions(token: string | undefined): string {
  const options = Object.entries({ url: GATEWAY_URL === location.origin ? undefined : GATEWAY_URL, token });
  const given = options.flatMap(([name, value]) => (value ? `${name}: ${quoted(value)}` : []));
  return given.length > 0 ? `{ ${given.join(', ')} }` : '';
}

const SNIPPETS = {
  Client: ({ id }: StreamState, key?: string): string => `<pre id="latest">waiting</pre>
<script type="module">
  import { connect } from ${quoted(`${GATEWAY_URL}/client.js`)};

  const latest = document.querySelector("#latest");
  const gateway = connect(${connectOptions(key)});
  gateway.subscribe(${quoted(id)}, ({ subject, payload }) => {
    latest.textContent = subject + " " + JSON.stringify(payload);
  });
  gateway.onState((state) => {
    latest.style.opacity = state === "live" ? 1 : 0.4;
  });
</script>`,
  EventSource: ({ path }: StreamState, key?: string): string =>
    `const events = new EventSource(${quoted(`${GATEWAY_URL}${path}${key ? `?token=${encodeURIComponent(key)}` : ''}`)});
events.onmessage = (event) => {
  const { subject, payload } = JSON.parse(event.data);
  console.log(subject, payload);
};`,
  curl: ({ path }: StreamState, key?: string): string =>
    `curl -N ${key ? `-H ${shellQuoted(`X-API-Key: ${key}`)} ` : ''}${shellQuoted(`${GATEWAY_URL}${path}?snapshot=1`)}`,
};

type Style = keyof typeof SNIPPETS;
const STYLES = Object.keys(SNIPPETS).map((name) => [name as Style, name] as const);

function StreamSnippet({ stream, style }: { stream: StreamState; style: Style }): VNode | undefined {
  const { data } = usePoll<{ key?: string }>(`/streams/${encodeURIComponent(stream.id)}/key`);
  return (
    data && (
      <>
        <Snippet
          text={SNIPPETS[style](stream, stream.open ? undefined : (data.key ?? 'THE_KEY_IN_ITS_CREDENTIALS_FILE'))}
        />
        {data.key && <p class="muted">It holds the stream's key, so whoever can see it can read the stream.</p>}
      </>
    )
  );
}

interface SnippetsProps {
  streams: StreamState[];
  /** The id of the stream to start with. */
  first?: string;
  onClose(): void;
}

export function StreamSnippets({ streams, first, onClose }: SnippetsProps): VNode {
  const [id, setId] = useState(first);
  const [style, setStyle] = useState<Style>('Client');
  const stream = streams.find((one) => one.id === id) ?? streams[0];
  return (
    <Dialog wide title="Use a stream in your own page" onClose={onClose}>
      {stream ? (
        <>
          <div class="row">
            <Select
              label="Stream"
              value={stream.id}
              options={streams.map((one) => [one.id, one.id])}
              onChange={setId}
            />
            <Segments label="Kind of snippet" value={style} options={STYLES} onChange={setStyle} />
          </div>
          <StreamSnippet key={stream.id} stream={stream} style={style} />
          {style !== 'curl' && (
            <p class="muted">
              Open your page from a web server, not as a file, and name that server in the{' '}
              <a href={link('config')}>config</a>: <code>{'http: { cors_origins: [http://panel.lan:3000] }'}</code>
            </p>
          )}
        </>
      ) : (
        <p>
          There are no streams. Add a sender with <code>transport: http</code> to the{' '}
          <a href={link('config')}>config</a>.
        </p>
      )}
    </Dialog>
  );
}
