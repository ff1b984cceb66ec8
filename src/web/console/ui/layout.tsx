import type { ComponentChildren, VNode } from 'preact';
import { sentence } from '../format.ts';
import type { Tone } from './controls.tsx';
import { Icon, type IconName } from './icon.tsx';

interface Titled {
  title: string;
  note?: ComponentChildren;
  actions?: ComponentChildren;
  children?: ComponentChildren;
}

/** With `fill`, the page takes the window's height and its parts scroll themselves. */
export function Page({ title, note, actions, children, fill }: Titled & { fill?: boolean }): VNode {
  return (
    <div class={fill ? 'page fill' : 'page'}>
      <header class="heading">
        <div>
          <h1>{title}</h1>
          {note && <p>{note}</p>}
        </div>
        <div class="actions">{actions}</div>
      </header>
      {children}
    </div>
  );
}

export function Card({ title, note, actions, children }: Titled): VNode {
  return (
    <section class="card" aria-label={title}>
      <header class="heading">
        <div>
          <h2>{title}</h2>
          {note && <p>{note}</p>}
        </div>
        <div class="actions">{actions}</div>
      </header>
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

export function Notice({ tone, children }: { tone: Tone; children: ComponentChildren }): VNode {
  return (
    <div class={`notice ${tone}`} role={tone === 'bad' || tone === 'warn' ? 'alert' : 'status'}>
      <Icon name={tone === 'good' ? 'check' : tone === 'plain' ? 'close' : 'warning'} />
      <div>{typeof children === 'string' ? sentence(children) : children}</div>
    </div>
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

export type Column<Row> = [heading: string, cell: (row: Row) => ComponentChildren, style?: 'number' | 'mono'];

const MAX_ROWS = 500;

/** On a phone each row becomes a small card, whose cells carry their headings. */
export function Table<Row>({
  rows,
  columns,
}: {
  rows: readonly Row[] | undefined;
  columns: Column<Row>[];
}): VNode | null {
  if (!rows?.length) return null;
  return (
    <table>
      {rows.length > MAX_ROWS && <caption>{`The first ${MAX_ROWS} of ${rows.length}`}</caption>}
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
        {rows.slice(0, MAX_ROWS).map((row, index) => (
          <tr key={index}>
            {columns.map(([heading, cell, style]) => (
              <td key={heading} class={style} data-heading={heading}>
                {cell(row)}
              </td>
            ))}
          </tr>
        ))}
      </tbody>
    </table>
  );
}
