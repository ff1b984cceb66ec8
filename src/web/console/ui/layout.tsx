import type { ComponentChildren, VNode } from 'preact';
import { useState } from 'preact/hooks';
import { ignore } from '../../../core/waiting.ts';
import { formatNumber, sentence } from '../format.ts';
import { Button, IconButton, type Tone } from './controls.tsx';
import { Icon, type IconName } from './icon.tsx';

interface Titled {
  title: string;
  note?: ComponentChildren;
  actions?: ComponentChildren;
  children?: ComponentChildren;
}

function Heading({ note, actions, children }: Omit<Titled, 'title'>): VNode {
  return (
    <header class="heading">
      <div>
        {children}
        {note && <p>{note}</p>}
      </div>
      <div class="actions">{actions}</div>
    </header>
  );
}

/** With `fill`, the page takes the window's height and its parts scroll themselves. */
export function Page({ title, note, actions, children, fill }: Titled & { fill?: boolean }): VNode {
  return (
    <div class={fill ? 'page fill' : 'page'}>
      <Heading note={note} actions={actions}>
        <h1>{title}</h1>
      </Heading>
      {children}
    </div>
  );
}

export function Card({ title, note, actions, children }: Titled): VNode {
  return (
    <section class="card" aria-label={title}>
      <Heading note={note} actions={actions}>
        <h2>{title}</h2>
      </Heading>
      {children}
    </section>
  );
}

export function Empty({
  icon,
  title,
  children,
}: {
  icon: IconName;
  title: string;
  children?: ComponentChildren;
}): VNode {
  return (
    <div class="empty">
      <Icon name={icon} />
      <h2>{title}</h2>
      {children}
    </div>
  );
}

interface NoticeProps {
  tone: Tone;
  children: ComponentChildren;
  actions?: ComponentChildren;
}

export function Notice({ tone, children, actions }: NoticeProps): VNode {
  return (
    <div class={`notice ${tone}`} role={tone === 'bad' || tone === 'warn' ? 'alert' : 'status'}>
      <Icon name={tone === 'good' ? 'check' : tone === 'plain' ? 'close' : 'warning'} />
      <div>{typeof children === 'string' ? sentence(children) : children}</div>
      <div class="actions">{actions}</div>
    </div>
  );
}

/** A page whose data has not come. The shell has a notice of its own for a gateway that does not answer. */
export function Unloaded({
  title,
  error,
}: {
  title: string;
  error: { status: number; message: string } | undefined;
}): VNode {
  return (
    <Page title={title}>
      {error?.status ? <Notice tone="bad">{error.message}</Notice> : <p class="muted">Loading…</p>}
    </Page>
  );
}

export function Progress({ label, text, fraction }: { label: string; text: string; fraction?: number }): VNode {
  return (
    <>
      <p role="status">{text}</p>
      {fraction === undefined ? (
        <progress key="unknown" aria-label={label} />
      ) : (
        <progress aria-label={label} value={fraction} />
      )}
    </>
  );
}

export function Facts({ facts }: { facts: [name: string, value: ComponentChildren][] }): VNode {
  return (
    <dl class="facts">
      {facts
        .filter(([, value]) => value !== undefined && value !== '')
        .map(([name, value]) => (
          <div key={name}>
            <dt>{name}</dt>
            <dd>{value}</dd>
          </div>
        ))}
    </dl>
  );
}

interface PagerProps {
  text: string;
  /** False where there is no such page. */
  older: false | (() => void);
  newer: false | (() => void);
}

export function Pager({ text, older, newer }: PagerProps): VNode | null {
  if (!older && !newer) return null;
  return (
    <footer class="actions">
      <small>{text}</small>
      <IconButton repeats icon="left" label="Older" disabled={!older} onClick={older || ignore} />
      <IconButton repeats icon="right" label="Newer" disabled={!newer} onClick={newer || ignore} />
    </footer>
  );
}

export type Column<Row> = [heading: string, cell: (row: Row) => ComponentChildren, style?: 'number' | 'mono'];

const ROWS_AT_A_TIME = 200;

interface TableProps<Row> {
  rows: readonly Row[] | undefined;
  columns: Column<Row>[];
  /** Keeps the focus, and a button that is busy, with their row when the list changes. */
  rowKey?(row: Row): string | number;
  /** How many rows to show until more are asked for. */
  first?: number;
}

/** On a phone each row becomes a small card, whose cells carry their headings. */
export function Table<Row>({ rows, columns, rowKey, first = ROWS_AT_A_TIME }: TableProps<Row>): VNode | null {
  const [shown, setShown] = useState(first);
  if (!rows?.length) return null;
  return (
    <>
      <table>
        <thead>
          <tr>
            {columns.map(([heading, , style]) => (
              <th key={heading} class={style === 'number' ? style : undefined}>
                {heading}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.slice(0, shown).map((row, index) => (
            <tr key={rowKey?.(row) ?? index}>
              {columns.map(([heading, cell, style]) => (
                <td key={heading} class={style} data-heading={heading}>
                  {cell(row)}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
      {rows.length > shown && (
        <footer class="actions">
          <small>{`The first ${formatNumber(shown)} of ${formatNumber(rows.length)}`}</small>
          <Button onClick={() => setShown(shown + ROWS_AT_A_TIME)}>Show more</Button>
        </footer>
      )}
    </>
  );
}
