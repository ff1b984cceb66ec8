import { createHash } from 'node:crypto';
import { setImmediate as nextTurn } from 'node:timers/promises';
import type { NodemailerError, SMTPSentMessageInfo, Transporter } from 'nodemailer';
import type { Pending, Sender } from '../../core/contracts.ts';
import { describeError, OutageError, RejectedError } from '../../core/errors.ts';
import type { Message } from '../../core/message.ts';
import { type Deferred, deferred, settledOrAborted } from '../../core/waiting.ts';
import type { PartContext } from '../connector.ts';
import type { Fill } from '../webhook/template.ts';
import { type Mailbox, mailboxesIn } from './addresses.ts';
import { type Content, compileContent, joinContents } from './content.ts';
import type { EmailOptions } from './spec.ts';

/** More than this many waiting, as after an outage, share one mail. */
const MOST_APART = 3;
const MAX_SHARING = 250;
const MAX_MAIL_LENGTH = 1024 * 1024;
/** The server wants a login or TLS first. */
const NOT_ADMITTED = 530;

interface Entry extends Content {
  readonly key: string;
  readonly time: number;
  readonly done: Deferred;
}

type Batch = [Entry, ...Entry[]];

const hashOf = (text: string): string => createHash('sha256').update(text).digest('hex').slice(0, 32);

/** A refused login or sender is the config's fault, so the mail waits until that is mended. */
function isFinal({ responseCode = 0, command }: NodemailerError): boolean {
  return responseCode >= 500 && responseCode !== NOT_ADMITTED && (command === 'RCPT TO' || command === 'DATA');
}

/** Sends one mail at a time, so that they arrive in order. */
export class EmailSender implements Sender {
  readonly window = MAX_SHARING;
  readonly gatherFor: number | undefined;
  readonly #transport: Transporter<SMTPSentMessageInfo>;
  readonly #context: Pick<PartContext, 'link' | 'log'>;
  readonly #content: Fill<Content>;
  readonly #to: Mailbox[];
  readonly #from: Mailbox;
  readonly #stopped = new AbortController();
  /** In order, with those that are being sent. */
  readonly #waiting = new Map<string, Entry>();
  /** Who has had each message of a mail that was put off for other recipients. */
  readonly #reached = new Map<string, string[]>();
  #working: Promise<void> | undefined;

  constructor(options: EmailOptions, transport: Transporter<SMTPSentMessageInfo>, context: PartContext) {
    const { to = '', from, username = '', batch } = options;
    this.#transport = transport;
    this.#context = context;
    this.#content = compileContent(options);
    this.#to = mailboxesIn(to);
    const own = username.includes('@') ? username : (this.#to[0]?.address ?? '');
    this.#from = mailboxesIn(from ?? '')[0] ?? { name: 'edgebridge', address: own };
    this.gatherFor = batch;
  }

  start(): void {
    this.#context.link.up();
  }

  send(message: Message, levels: string): Pending {
    const content = this.#content(message, levels);
    const key = hashOf(`${message.id}\n${content.subject}\n${content.text}`);
    // A slow server makes the outbox offer a message again.
    const entry = this.#waiting.get(key) ?? { ...content, key, time: message.receivedAt, done: deferred() };
    this.#waiting.set(key, entry);
    this.#working ??= this.#work();
    return entry.done.promise;
  }

  async stop(deadline: AbortSignal): Promise<void> {
    await settledOrAborted(this.#working, deadline);
    this.#stopped.abort();
  }

  async #work(): Promise<void> {
    do {
      await nextTurn();
      const batch = this.#nextBatch();
      try {
        await this.#deliver(batch);
        this.#settle(batch);
      } catch (error) {
        const { responseCode } = error as NodemailerError;
        if (isFinal(error as NodemailerError)) {
          this.#settle(batch, new RejectedError(`SMTP_${responseCode}`, describeError(error)));
          continue;
        }
        // Those behind it fail too, or they would overtake it.
        const outage = new OutageError(describeError(error));
        this.#context.link.down(outage);
        for (const { done } of this.#waiting.values()) done.reject(outage);
        this.#waiting.clear();
      }
    } while (this.#waiting.size > 0);
    this.#working = undefined;
  }

  #settle(batch: Batch, refusal?: RejectedError): void {
    for (const { key, done } of batch) {
      this.#waiting.delete(key);
      this.#reached.delete(key);
      if (refusal) done.reject(refusal);
      else done.resolve();
    }
    this.#context.link.up();
  }

  #nextBatch(): Batch {
    const most = this.gatherFor || this.#waiting.size > MOST_APART ? MAX_SHARING : 1;
    const batch: Entry[] = [];
    let length = 0;
    for (const entry of this.#waiting.values()) {
      length += entry.text.length;
      if (batch.length === most || length > MAX_MAIL_LENGTH) break;
      batch.push(entry);
    }
    return batch as Batch;
  }

  async #deliver(batch: Batch): Promise<void> {
    const lacks = (address: string): boolean => batch.some(({ key }) => !this.#reached.get(key)?.includes(address));
    const recipients = this.#to.map(({ address }) => address).filter(lacks);
    const { accepted, rejectedErrors = [] } = await this.#transport.sendMail({
      ...joinContents(batch),
      from: this.#from,
      to: this.#to,
      envelope: { from: this.#from.address, to: recipients },
      date: new Date((batch.at(-1) as Entry).time),
      // The same on a retry, so that a mailbox can drop the copy.
      messageId: `<${hashOf(batch.map(({ key }) => key).join())}@${this.#from.address.split('@').at(-1)}>`,
      headers: { 'Auto-Submitted': 'auto-generated' },
      signal: this.#stopped.signal,
    });
    const putOff = rejectedErrors.find((error) => !isFinal(error));
    if (putOff) {
      for (const { key } of batch) this.#reached.set(key, [...(this.#reached.get(key) ?? []), ...accepted]);
      throw putOff;
    }
    for (const { recipient, response } of rejectedErrors)
      this.#context.log.warn({ recipient, cause: response }, 'the mail server refused one of the recipients');
  }
}
