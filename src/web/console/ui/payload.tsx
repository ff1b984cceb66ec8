import type { VNode } from 'preact';
import { formatBytes } from '../../../core/display.ts';
import { Snippet } from './controls.tsx';
import { Facts } from './layout.tsx';

/** Undefined for bytes that are not text. With `cut`, the last character may be incomplete. */
export function payloadText(base64: string, cut = false): string | undefined {
  const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  if (bytes.some((byte) => byte < 9 || (byte > 13 && byte < 32))) return undefined;
  try {
    return new TextDecoder('utf-8', { fatal: true }).decode(bytes, { stream: cut });
  } catch {
    return undefined;
  }
}

interface StoredMessageProps {
  facts: Parameters<typeof Facts>[0]['facts'];
  message: { payload?: string | undefined; payload_bytes: number; headers?: Record<string, string> | undefined };
}

/** A dead letter, or a message in a queue. */
export function StoredMessage({
  facts,
  message: { payload = '', payload_bytes, headers = {} },
}: StoredMessageProps): VNode {
  const text = payloadText(payload);
  return (
    <>
      <Facts
        facts={[
          ...facts,
          ['Payload', `${formatBytes(payload_bytes)}${text === undefined ? ', binary, shown as base64' : ''}`],
          ...Object.entries(headers).map(([name, value]): [string, string] => [`Header ${name}`, value]),
        ]}
      />
      {payload && <Snippet text={text ?? payload} />}
    </>
  );
}
