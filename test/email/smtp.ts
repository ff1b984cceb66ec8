import { once } from 'node:events';
import { createRequire } from 'node:module';
import { text } from 'node:stream/consumers';
import type { Loose } from '../support/gateway.ts';
import { cleanUp } from '../support/scratch.ts';
import { waitFor } from '../support/wait.ts';

const { SMTPServer } = createRequire(import.meta.url)('smtp-server');

export interface Mail {
  to: string[];
  from: string;
  secure: boolean;
  user: string | undefined;
  head: string;
  body: string;
}

export const refusal = (responseCode: number) => Object.assign(new Error('not now or not at all'), { responseCode });

/** A mail server on loopback that keeps what it is sent. Its one login is ada, with the password lovelace. */
export async function startSmtp(options: Loose = {}) {
  const mails: Mail[] = [];
  const server = new SMTPServer({
    authOptional: true,
    disableReverseLookup: true,
    closeTimeout: 1,
    onAuth: ({ username, password }: Loose, _session: Loose, done: (error: unknown, result?: Loose) => void) =>
      password === 'lovelace' ? done(null, { user: username }) : done(refusal(535)),
    async onData(stream: NodeJS.ReadableStream, { envelope, secure, user }: Loose, done: () => void) {
      const [head = '', ...body] = (await text(stream)).split('\r\n\r\n');
      const to = envelope.rcptTo.map(({ address }: Loose) => address);
      mails.push({ to, from: envelope.mailFrom.address, secure, user, head, body: body.join('\r\n\r\n') });
      done();
    },
    ...options,
  }).on('error', () => {});
  await once(server.listen(0, '127.0.0.1'), 'listening');
  cleanUp(() => server.close());
  return {
    url: `${options.secure ? 'smtps' : 'smtp'}://127.0.0.1:${server.server.address().port}`,
    mails,
    waitForMails: (count: number) => waitFor(() => mails.length >= count && mails, `${count} mails`) as Promise<Mail[]>,
  };
}
