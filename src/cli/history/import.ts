import { describeError, OperatorError } from '../../core/errors.ts';
import { ignore } from '../../core/waiting.ts';
import { ADMIN } from '../../http/api-paths.ts';
import type { AdminClient } from '../admin-client.ts';
import { progressBar } from '../progress.ts';
import type { CsvFile, Row } from './csv-file.ts';

/** Characters. It keeps the gateway's turn short, and is within its limit even at three bytes each. */
const REQUEST_LENGTH = 256 << 10;

/** The body of one request, as it grows. */
class Parcel {
  length = 0;
  count = 0;
  readonly #subjects = new Map<string, Map<string, string[]>>();

  add({ subject, field, time, value }: Row): void {
    const fields = this.#subjects.get(subject) ?? new Map<string, string[]>();
    if (!fields.has(field)) {
      this.#subjects.set(subject, fields.set(field, []));
      this.length += JSON.stringify([subject, field]).length + 40;
    }
    const reading = `[${time},${typeof value === 'string' ? JSON.stringify(value) : value}]`;
    fields.get(field)?.push(reading);
    this.length += reading.length + 1;
    this.count++;
  }

  body(more: boolean): Buffer {
    const series = [...this.#subjects].flatMap(([subject, fields]) =>
      [...fields].map(
        ([field, readings]) => `${JSON.stringify({ subject, field }).slice(0, -1)},"readings":[${readings}]}`,
      ),
    );
    return Buffer.from(`{"series":[${series}],"more":${more}}`);
  }
}

/** Resolves to how many readings the file held. The next request is read while the gateway takes the last. */
export async function importFile(client: AdminClient, file: CsvFile): Promise<number> {
  const progress = progressBar('Importing');
  let parcel = new Parcel();
  let sending: Promise<void> = Promise.resolve();
  let sent = 0;
  const send = async (more: boolean): Promise<void> => {
    const full = parcel;
    parcel = new Parcel();
    await sending;
    sending = client.json('POST', `${ADMIN}/history/import`, full.body(more)).then(() => {
      sent += full.count;
    });
    sending.catch(ignore);
  };
  try {
    for await (const rows of file.rows()) {
      for (const row of rows) {
        parcel.add(row);
        if (parcel.length >= REQUEST_LENGTH) await send(true);
      }
      progress.show(file.bytesRead / file.bytes);
    }
    await send(false);
    await sending;
    return sent;
  } catch (error) {
    await sending.catch(ignore);
    if (sent === 0) throw error;
    const note = `${sent} readings before that were imported. Importing them again stores none twice.`;
    throw new OperatorError(`${describeError(error)}\n${note}`, { exitCode: (error as OperatorError).exitCode ?? 1 });
  } finally {
    progress.end();
  }
}
