import { createReadStream } from 'node:fs';
import { open } from 'node:fs/promises';
import { pipeline } from 'node:stream';
import { parse } from 'csv-parse';
import { describeError, OperatorError } from '../../core/errors.ts';
import { guardedText } from '../../core/readings-csv.ts';
import { ignore } from '../../core/waiting.ts';
import { formatPath, parsePath } from '../../match/path.ts';
import { MAX_STATE_BYTES, valueOfText } from '../../match/scalar-reader.ts';
import type { Stored } from '../../readings/series.ts';
import { CellError, needsOrder, orderShownBy, type TimeOptions, TimeReader } from './times.ts';

/** The header is looked for within so many bytes. */
const HEAD_BYTES = 64 << 10;
const MAX_ROW_BYTES = 1 << 20;
const ROWS_AT_ONCE = 2000;
const TIME_HEADING = /^(time|timestamp|ts|date|date ?time)$/i;
const HEADER = /(?:^|[,;\t])[ "]*(?:time|timestamp|ts|date|date ?time)[ "]*(?:[,;\t]|$)/i;
const DECIMAL_COMMA = /^[+-]?(?:\d+|\d{1,3}(?:[. \u00a0\u202f]\d{3})+),\d+(?:e[+-]?\d+)?$/i;
const THOUSANDS = /^[+-]?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?$/;
const NO_VALUE = /^(?:|-|n\/?a|#n\/a|null)$/i;

export interface ImportOptions extends TimeOptions {
  subject?: string | undefined;
  field?: string | undefined;
}

export interface Row {
  subject: string;
  field: string;
  time: number;
  value: Stored;
}

const refused = (message: string): OperatorError => new OperatorError(message, { exitCode: 2 });
const textIn = (cell: string): string => guardedText(cell) ?? cell;

/** A heading or a cell may name a field without its `$.`. */
function fieldOf(name: string): string {
  const path = name.startsWith('$') ? parsePath(name) : name === '' ? [] : [name];
  if (!path) throw new CellError(`${JSON.stringify(name)} is no field; write it as $ or $.celsius`);
  return formatPath(path);
}

/** Undefined for a cell that holds no reading. */
function valueIn(cell: string, delimiter: string): Stored | undefined {
  const guarded = guardedText(cell);
  if (guarded !== undefined) return guarded;
  if (/^(true|false)$/i.test(cell)) return cell.length === 4;
  if (NO_VALUE.test(cell)) return undefined;
  let text = cell;
  if (cell.includes(',')) {
    const [isDecimal, isGrouped] = [DECIMAL_COMMA.test(cell), THOUSANDS.test(cell)];
    // Semicolons are what a spreadsheet writes where the comma is the decimal mark.
    if (isDecimal && isGrouped && delimiter !== ';') {
      throw new CellError(
        `${cell} is ambiguous: its comma may be a decimal mark or group thousands; save with semicolons`,
      );
    }
    if (isDecimal) text = cell.replace(/[.\s]/g, '').replace(',', '.');
    else if (isGrouped) text = cell.replaceAll(',', '');
  }
  const value = valueOfText(text);
  if (value === undefined)
    throw new CellError(`${JSON.stringify(cell)} is no number, or state of up to ${MAX_STATE_BYTES} characters`);
  return value === null || Number.isNaN(value) ? undefined : value;
}

/** A CSV file of readings: one to a row, or one column for each field. */
export class CsvFile {
  readonly bytes: number;
  /** How far `rows` has come. */
  bytesRead = 0;
  readonly #path: string;
  readonly #options: ImportOptions;
  readonly #delimiter: string;
  readonly #headerLine: number;

  private constructor(path: string, options: ImportOptions, bytes: number, head: Buffer) {
    const lines = head
      .toString(head[0] === 0xff ? 'utf16le' : 'utf8')
      .replace(/^\uFEFF/, '')
      .split(/\r\n?|\n/);
    const index = lines.findIndex((line) => HEADER.test(line) && /[,;\t][ "]*[^,;\t "]/.test(line));
    if (index < 0)
      throw refused(`${path} has no header row: one column must be named time, as in time,subject,field,value`);
    const count = (mark: string): number => (lines[index] as string).replace(/"[^"]*"/g, '').split(mark).length;
    this.#delimiter = [';', '\t', ','].reduce((best, mark) => (count(mark) > count(best) ? mark : best));
    this.#headerLine = index + 1;
    this.#path = path;
    this.#options = options;
    this.bytes = bytes;
  }

  static async open(path: string, options: ImportOptions): Promise<CsvFile> {
    try {
      const file = await open(path);
      try {
        const stats = await file.stat();
        if (!stats.isFile()) throw new Error('it is not a regular file');
        const { buffer, bytesRead } = await file.read(Buffer.alloc(HEAD_BYTES), 0, HEAD_BYTES, 0);
        return new CsvFile(path, options, stats.size, buffer.subarray(0, bytesRead));
      } finally {
        await file.close();
      }
    } catch (error) {
      throw error instanceof OperatorError ? error : refused(`cannot read ${path}: ${describeError(error)}`);
    }
  }

  /** In batches. Throws at the first row that cannot be read. */
  async *rows(): AsyncGenerator<Row[]> {
    const times = this.#timeReader();
    let read: ((cells: string[], into: Row[]) => void) | undefined;
    let timeColumn = 0;
    let line = this.#headerLine - 1;
    let hasSoughtOrder = times.dates !== undefined;
    try {
      for await (const records of this.#records(true)) {
        const rows: Row[] = [];
        for (const cells of records) {
          line++;
          if (!read) {
            timeColumn = timeColumnOf(cells);
            read = this.#rowReader(cells, times);
          } else if (cells.some(Boolean)) {
            if (!hasSoughtOrder && needsOrder(cells[timeColumn] ?? '')) {
              hasSoughtOrder = true;
              times.dates = await this.#dateOrder(timeColumn);
            }
            read(cells, rows);
          }
        }
        yield rows;
      }
    } catch (error) {
      if (error instanceof OperatorError) throw error;
      throw refused(`${this.#path}${error instanceof CellError ? `, line ${line}` : ''}: ${describeError(error)}`);
    }
  }

  #timeReader(): TimeReader {
    try {
      return new TimeReader(this.#options);
    } catch {
      throw refused(`--zone: expected UTC, local or a name such as Europe/Berlin, not "${this.#options.zone}"`);
    }
  }

  async *#records(counts: boolean): AsyncGenerator<string[][]> {
    const source = createReadStream(this.#path);
    const parser = parse({
      bom: true,
      delimiter: this.#delimiter,
      from_line: this.#headerLine,
      record_delimiter: ['\r\n', '\n', '\r'],
      relax_column_count: true,
      relax_quotes: true,
      max_record_size: MAX_ROW_BYTES,
    });
    pipeline(source, parser, ignore);
    for await (const first of parser) {
      const records: string[][] = [first];
      while (records.length < ROWS_AT_ONCE && parser.readableLength > 0) records.push(parser.read());
      if (counts) this.bytesRead = source.bytesRead;
      yield records;
    }
  }

  /** Any one date past the 12th settles it for the file. */
  async #dateOrder(column: number): Promise<TimeOptions['dates']> {
    for await (const records of this.#records(false)) {
      for (const cells of records) {
        const order = orderShownBy(cells[column]?.trim() ?? '');
        if (order) return order;
      }
    }
    return undefined;
  }

  #rowReader(header: string[], times: TimeReader): (cells: string[], into: Row[]) => void {
    const headings = header.map((heading) => heading.trim());
    const column = (name: string): number => headings.findIndex((heading) => heading.toLowerCase() === name);
    const [date, subjectColumn, fieldColumn, value] = [
      timeColumnOf(headings),
      column('subject'),
      column('field'),
      column('value'),
    ];
    const clock = date === column('date') ? column('time') : -1;
    if (subjectColumn < 0 && !this.#options.subject)
      throw new CellError('there is no subject column; name one with --subject');
    if (value < 0 && fieldColumn >= 0)
      throw new CellError('there is no value column; an export with --step cannot be imported');
    const isValue = (index: number): boolean => ![date, clock, subjectColumn].includes(index) && headings[index] !== '';
    const valueColumns = value < 0 ? [...headings.keys()].filter(isValue) : [value];
    const fields = new Map<string, string>();
    const lastTimes = new Map<string, number>();

    return (cells, into) => {
      const cell = (index: number): string => cells[index]?.trim() ?? '';
      if (cells.length > headings.length && cells.slice(headings.length).some(Boolean)) {
        throw new CellError(
          'it has more cells than the header; a decimal comma needs quotes, or semicolons between cells',
        );
      }
      const subject = subjectColumn < 0 ? (this.#options.subject as string) : textIn(cells[subjectColumn] ?? '');
      if (subject === '') throw new CellError('its subject is empty');
      for (const index of valueColumns) {
        const name =
          value < 0 ? (headings[index] as string) : fieldColumn < 0 ? (this.#options.field ?? '$') : cell(fieldColumn);
        if (`${subject}${name}${cell(index)}`.includes('\uFFFD'))
          throw new CellError('it is not UTF-8; save the file as "CSV UTF-8"');
        const reading = valueIn(cell(index), this.#delimiter);
        if (reading === undefined) continue;
        const field = fields.get(name) ?? fieldOf(textIn(name));
        fields.set(name, field);
        const series = this.#options.zone && `${subject} ${field}`;
        const time = times.read(
          clock < 0 ? cell(date) : `${cell(date)} ${cell(clock)}`,
          series ? lastTimes.get(series) : undefined,
        );
        if (series) lastTimes.set(series, time);
        into.push({ subject, field, time, value: reading });
      }
    };
  }
}

/** A `date` column comes first, and then `time` holds the time of day. */
function timeColumnOf(headings: readonly string[]): number {
  const date = headings.findIndex((heading) => /^date$/i.test(heading.trim()));
  return date >= 0 ? date : headings.findIndex((heading) => TIME_HEADING.test(heading.trim()));
}
