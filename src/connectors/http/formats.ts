import { formToJson } from '../../core/form.ts';
import { payloadText } from '../../core/json.ts';
import type { MessageInit } from '../../core/message.ts';
import { HttpError, type Request } from '../../http/endpoint.ts';
import { checkedSubject, readEnvelope } from './envelope.ts';

export type Format = 'envelope' | 'raw' | 'form';

/** With this Content-Type the body is the payload, so that a client need not know the receiver's format. */
const RAW_TYPE = 'application/vnd.edgebridge.raw';
/** In the URL these are for the gateway, and one is a key. */
const OWN_PARAMETERS = ['token', 'subject'];

function readForm({ query, body, header }: Request): Buffer {
  const text = payloadText(body)?.trim();
  if (text === undefined || /^[{[]/.test(text) || /^multipart\//i.test(header('content-type') ?? '')) {
    throw new HttpError(415, 'this receiver takes a URL-encoded form, such as temperature=21.5&door=open');
  }
  const fields = [...query].filter(([name]) => !OWN_PARAMETERS.includes(name)).concat([...new URLSearchParams(text)]);
  if (fields.length === 0) throw new HttpError(400, 'there are no fields; give them as in ?temperature=21.5&door=open');
  return Buffer.from(formToJson(fields));
}

export function readMessage(request: Request, format: Format, defaultSubject: string): MessageInit {
  const raw = format === 'raw' || request.header('content-type') === RAW_TYPE;
  if (!raw && format === 'envelope') return readEnvelope(request.body);
  const subject = checkedSubject(request.query.get('subject') ?? defaultSubject);
  return { subject, payload: raw ? request.body : readForm(request) };
}
