/** What a page needs in order to read a stream. */
export interface SnippetSource {
  url: string;
  id: string;
  path: string;
  key: string | undefined;
  topic: string | undefined;
}

/** Safe inside a script element too. */
const quoted = (text: string): string => JSON.stringify(text).replaceAll('<', '\\u003c');
const shellQuoted = (text: string): string => `'${text.replaceAll("'", `'\\''`)}'`;

function object(fields: Record<string, string | undefined>): string {
  const given = Object.entries(fields).flatMap(([name, value]) => (value ? `${name}: ${quoted(value)}` : []));
  return `{ ${given.join(', ')} }`;
}

function streamUrl({ url, path, topic }: SnippetSource, token?: string): string {
  return `${url}${path}?${new URLSearchParams({ snapshot: '1', ...(topic && { topic }), ...(token && { token }) })}`;
}

const page = ({ url, id, key, topic }: SnippetSource): string => `<!doctype html>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<p id="state">Connecting…</p>
<pre id="latest"></pre>
<script type="module">
  const say = (text) => (document.querySelector("#state").textContent = text);
  const { connect } = await import(${quoted(`${url}/client.js`)}).catch((error) => {
    const listed = location.protocol === "file:" ? "" : ", or its http.cors_origins lacks " + location.origin;
    say("The gateway is out of reach" + listed + ".");
    setTimeout(() => location.reload(), 10000);
    throw error;
  });

  const gateway = connect(${object({ url, token: key })});
  gateway.subscribe(${object({ stream: id, topic })}, ({ subject, payload }) => {
    document.querySelector("#latest").textContent = subject + " " + JSON.stringify(payload);
  });
  gateway.onState((state, cause) => say(state === "live" ? "Live" : "Not live: " + (cause ?? state)));
</script>
`;

const eventSource = (
  source: SnippetSource,
): string => `const events = new EventSource(${quoted(streamUrl(source, source.key))});
for (const name of ["snapshot", "message"]) {
  events.addEventListener(name, (event) => {
    const { subject, payload } = JSON.parse(event.data);
    console.log(subject, payload);
  });
}
events.onerror = () => console.error("No stream: check the gateway, the key and http.cors_origins");`;

const curl = (source: SnippetSource): string =>
  `curl -N ${source.key ? `-H ${shellQuoted(`X-API-Key: ${source.key}`)} ` : ''}${shellQuoted(streamUrl(source))}`;

export const SNIPPETS = { Page: page, EventSource: eventSource, curl };
