import * as z from 'zod';
import { checked, duration } from '../../core/fields.ts';
import type { Report, SenderConfig, TransportSpec } from '../spec.ts';
import { checkTls } from '../tls.ts';
import { tlsSchema } from '../tls-schema.ts';
import { levelsAddress, templateProblem } from '../webhook/template.ts';
import { addressesProblem } from './addresses.ts';
import { serverProblem } from './server.ts';

const template = checked(templateProblem).min(1);

const options = z.strictObject({
  server: checked(serverProblem).describe('`smtp://HOST:587` uses STARTTLS, and `smtps://HOST:465` starts with TLS.'),
  username: z.string().min(1).optional().describe('The login at the mail server.'),
  password: z.string().optional().describe('Its password. It leaves this machine only over verified TLS.'),
  from: checked((text) => addressesProblem(text, 1))
    .optional()
    .describe('Whom the mail is from. Default: `username` if that is an address, or else the first recipient.'),
  to: checked(addressesProblem).optional().describe('Who gets the mail, with commas between several.'),
  subject: template.optional().describe("The subject line, with placeholders. Default: an alert's text, or the topic."),
  body: template.optional().describe("The text, with placeholders. Default: an alert's text, or the payload."),
  batch: duration({ max: 8.64e7 }).optional().describe('How long messages gather, on disk, to share one mail.'),
  tls: tlsSchema,
});

export type EmailOptions = z.output<typeof options>;

function check({ options: { username, password, tls } }: SenderConfig<EmailOptions>, report: Report): void {
  if ((username === undefined) !== (password === undefined))
    report(['options', username ? 'username' : 'password'], 'a login needs both username and password');
  checkTls(tls, undefined, report, ['options']);
}

const sender = {
  options,
  kind: 'remote',
  check,
  forPeople: (): boolean => true,
  impliedAddress: ({ subject, body }: EmailOptions): string => levelsAddress([subject, body]),
  checkAddress: (_address: string, { options: { to } }: SenderConfig<EmailOptions>): string | undefined =>
    to === undefined ? 'say who gets the mail, as in { email: ada@example.com }' : undefined,
} as const;

export const spec: TransportSpec = { sender };
