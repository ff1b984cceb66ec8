import type { VNode } from 'preact';
import { useEffect, useMemo, useState } from 'preact/hooks';
import { isRecord } from '../../../match/path.ts';
import { API } from '../api.ts';
import { fieldName, readPayload } from '../data/payload.ts';
import { subjectSearch } from '../data/topic-tree.ts';
import type { TraceName } from '../data/trace.ts';
import { formatNumber } from '../format.ts';
import { usePoll, useTick } from '../hooks.ts';
import { link } from '../route.ts';
import { COLOURS } from '../ui/chart-drawing.ts';
import { ChartPanel } from '../ui/chart-panel.tsx';
import { Input } from '../ui/controls.tsx';
import { Empty, Notice, Page } from '../ui/layout.tsx';
import { Subject } from '../ui/reading.tsx';
import { AlertButton } from './alert-form.tsx';
import type { PageProps } from './page.ts';

const MAX_LISTED = 60;

const isSame = (one: TraceName, other: TraceName): boolean =>
  one.subject === other.subject && one.field === other.field;

/** The chosen series are in the address, so that a chart can be bookmarked. */
export function historyLink(series: readonly TraceName[]): string {
  return link('history', JSON.stringify(series.map(({ subject, field }) => ({ subject, field }))));
}

function chosenIn(argument = ''): TraceName[] {
  const list = readPayload(argument);
  const isName = (one: unknown): one is TraceName =>
    isRecord(one) && typeof one.subject === 'string' && typeof one.field === 'string';
  return Array.isArray(list) ? list.filter(isName).slice(0, COLOURS.length) : [];
}

function Name({ subject, field }: TraceName): VNode {
  return (
    <span>
      <Subject subject={subject} /> {field !== '$' && <em>{fieldName(field)}</em>}
    </span>
  );
}

function Chooser({ all, chosen }: { all: readonly TraceName[]; chosen: readonly TraceName[] }): VNode {
  const [query, setQuery] = useState('');
  const found = useMemo(() => {
    const matches = subjectSearch(query.trim());
    return all.filter(({ subject, field }) => matches(subject, () => field));
  }, [all, query]);
  const isChosen = (series: TraceName): boolean => chosen.some((one) => isSame(one, series));
  const toggle = (series: TraceName): void =>
    location.replace(
      historyLink(isChosen(series) ? chosen.filter((one) => !isSame(one, series)) : [...chosen, series]),
    );
  const listed = found.slice(0, MAX_LISTED);
  const elsewhere = chosen.filter((series) => !listed.some((one) => isSame(one, series)));
  return (
    <section class="card" aria-label="Series">
      <Input label="Find a series" value={query} onInput={setQuery} placeholder="Words, or a filter with + and #" />
      <div class="series-list">
        {[...elsewhere, ...listed].map((series) => (
          <label key={series.subject + series.field}>
            <input
              type="checkbox"
              checked={isChosen(series)}
              disabled={chosen.length === COLOURS.length && !isChosen(series)}
              onChange={() => toggle(series)}
            />
            <Name {...series} />
          </label>
        ))}
      </div>
      {found.length === 0 && <p class="muted">{all.length === 0 ? 'No readings yet.' : 'No series matches.'}</p>}
      {found.length > MAX_LISTED && <p class="muted">{`The first ${MAX_LISTED} of ${formatNumber(found.length)}`}</p>}
    </section>
  );
}

export function HistoryPage({ store, argument }: PageProps): VNode {
  useTick(250);
  const chosen = useMemo(() => chosenIn(argument), [argument]);
  const [isEmpty, setEmpty] = useState(false);
  const { data, error } = usePoll<{ series: TraceName[] }>(
    `${API}/series?limit=100000&extents=false`,
    isEmpty ? 2000 : undefined,
    String(store.generation),
  );
  const all = data?.series;
  useEffect(() => setEmpty(all?.length === 0), [all]);

  if (error?.status === 404) {
    return (
      <Page title="History">
        <div class="card">
          <Empty icon="history" title="History is off">
            <p>
              To keep every reading on this box, add <code>history: {'{}'}</code> to the{' '}
              <a href={link('config')}>config</a>.
            </p>
          </Empty>
        </div>
      </Page>
    );
  }
  return (
    <Page
      title="History"
      note={`Choose up to ${COLOURS.length} series. Drag across the chart to look closer`}
      actions={
        chosen[0] && <AlertButton {...chosen[0]} value={store.latest(chosen[0].subject, chosen[0].field)?.value} />
      }
    >
      {error && <Notice tone="warn">{error.message}</Notice>}
      {chosen.length > 0 && (
        <section class="card history" aria-label="Chart">
          <ChartPanel
            store={store}
            series={chosen}
            label="the chosen series"
            heading={(one) => <Name subject={one.subject} field={one.field} />}
          />
        </section>
      )}
      {all ? <Chooser all={all} chosen={chosen} /> : !error && <p class="muted">Loading…</p>}
    </Page>
  );
}
