import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { StreamState } from '../../admin/shapes.ts';
import { GATEWAY_URL } from '../api.ts';
import { link } from '../route.ts';
import { Segments, Select, Snippet } from '../ui/controls.tsx';
import { Dialog } from '../ui/dialog.tsx';

const KEY = 'THE_STREAM_KEY';

/** Safe inside a script element too. */
const quoted = (text: string): string => JSON.stringify(text).replaceAll('<', '\\u003c');
const shellQuoted = (text: string): string => `'${text.replaceAll("'", `'\\''`)}'`;

const SNIPPETS = {
  Client: ({ id, open }: StreamState): string => `<pre id="latest">waiting</pre>
<script type="module">
  import { connect } from ${quoted(`${GATEWAY_URL}/client.js`)};

  const latest = document.querySelector("#latest");
  const gateway = connect(${open ? '' : `{ token: "${KEY}" }`});
  gateway.subscribe(${quoted(id)}, ({ subject, payload }) => {
    latest.textContent = subject + " " + JSON.stringify(payload);
  });
  gateway.onState((state) => {
    latest.style.opacity = state === "live" ? 1 : 0.4;
  });
</script>`,
  EventSource: ({ path, open }: StreamState): string =>
    `const events = new EventSource(${quoted(`${GATEWAY_URL}${path}${open ? '' : `?token=${KEY}`}`)});
events.onmessage = (event) => {
  const { subject, payload } = JSON.parse(event.data);
  console.log(subject, payload);
};`,
  curl: ({ path, open }: StreamState): string =>
    `curl -N ${open ? '' : `-H 'X-API-Key: ${KEY}' `}${shellQuoted(`${GATEWAY_URL}${path}?snapshot=1`)}`,
};

type Style = keyof typeof SNIPPETS;
const STYLES = Object.keys(SNIPPETS).map((name) => [name as Style, name] as const);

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
          <Snippet text={SNIPPETS[style](stream)} />
          <p class="muted">
            {!stream.open && `Replace ${KEY} with this sender's api_key. `}A page on another origin must be listed in{' '}
            <code>http.cors_origins</code> in the <a href={link('config')}>config</a>.
          </p>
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
