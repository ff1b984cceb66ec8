import type { VNode } from 'preact';
import type { DeadLetterSummary } from '../../../features/admin/shapes.ts';
import { formatNumber } from '../format.ts';
import { Button, Input, Select } from '../ui/controls.tsx';

const KINDS = [
  ['route_id', 'Route'],
  ['queue', 'Queue'],
  ['sender_id', 'Sender'],
  ['error_code', 'Code'],
] as const;

type Kind = (typeof KINDS)[number][0];

/** Times are as a form gives them, in this browser's zone. */
export type Filter = Partial<Record<Kind | 'since' | 'before', string>>;

export function filterForApi({ since, before, ...kinds }: Filter): Record<string, string | undefined> {
  const instant = (local = ''): string | undefined => new Date(local).toJSON() ?? undefined;
  return { ...kinds, since: instant(since), before: instant(before) };
}

export const isFiltered = (filter: Filter): boolean => Object.values(filter).some(Boolean);

interface FilterProps {
  filter: Filter;
  /** Of all dead letters. */
  kinds: DeadLetterSummary['kinds'];
  onChange(filter: Filter): void;
}

export function LetterFilter({ filter, kinds, onChange }: FilterProps): VNode {
  const set = (name: keyof Filter) => (value: string) => onChange({ ...filter, [name]: value });
  function choice([name, label]: (typeof KINDS)[number]): VNode | false {
    const chosen = filter[name] ?? '';
    const counts = new Map([[chosen, 0]]);
    for (const kind of kinds) counts.set(kind[name], (counts.get(kind[name]) ?? 0) + kind.count);
    counts.delete('');
    const options = [...counts].sort().map(([value, count]) => [value, `${value} (${formatNumber(count)})`] as const);
    return (
      options.length > 0 && (
        <Select key={name} label={label} value={chosen} options={[['', 'Any'], ...options]} onChange={set(name)} />
      )
    );
  }
  return (
    <details class="card" open={matchMedia('(min-width: 821px)').matches}>
      <summary>Filter</summary>
      <div class="row">
        {KINDS.map(choice)}
        <Input type="datetime-local" label="Failed since" value={filter.since ?? ''} onInput={set('since')} />
        <Input type="datetime-local" label="Failed before" value={filter.before ?? ''} onInput={set('before')} />
        {isFiltered(filter) && <Button onClick={() => onChange({})}>Show all</Button>}
      </div>
    </details>
  );
}
