import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { printable } from '../../../core/display.ts';
import type { FiringAlert } from '../../../features/alert-access.ts';
import type { LogEntry, RuleView, TestResult } from '../../../features/alerts/shapes.ts';
import { admin } from '../api.ts';
import { formatSpan, formatTime, plural } from '../format.ts';
import { type Polled, refreshAll, usePoll } from '../hooks.ts';
import { link } from '../route.ts';
import { Badge, Button, type Tone } from '../ui/controls.tsx';
import { confirm } from '../ui/dialog.tsx';
import { Card, Empty, Notice, Page, Table, Unloaded } from '../ui/layout.tsx';
import { Subject } from '../ui/reading.tsx';
import { AlertDialog, amendAlerts } from './alert-form.tsx';
import type { PageProps } from './page.ts';

const POLL_MS = 2000;
const EVENTS: Record<LogEntry['event'], [Tone, string]> = {
  firing: ['bad', 'Fired'],
  resolved: ['good', 'Resolved'],
  acknowledged: ['plain', 'Acknowledged'],
  snoozed: ['plain', 'Snoozed'],
  removed: ['plain', 'Removed'],
};

const timeOf = (ms: number): string => formatTime(new Date(ms).toISOString());
const pathOf = (id: string, action: string): string => `/alerts/${encodeURIComponent(id)}/${action}`;

/** While the config has no alerts, these paths are absent. */
const answerOf = <Data,>({ data, error }: Polled<Data>): Data | undefined => (error?.status === 404 ? undefined : data);

interface ListProps {
  rules: readonly RuleView[];
  refresh(): Promise<void>;
}

function Firing({ alerts, rules, refresh }: ListProps & { alerts: readonly FiringAlert[] }): VNode {
  const act = ({ alert, subject, since }: FiringAlert, action: string, more = {}): Promise<unknown> =>
    admin('POST', pathOf(alert, action), { subject, since, ...more }).finally(refresh);
  const unseen = alerts.filter(({ acknowledged }) => !acknowledged);
  async function acknowledgeAll(): Promise<void> {
    // One that has resolved meanwhile needs nothing.
    for (const one of unseen)
      await act(one, 'acknowledge').catch((error) => error.status === 409 || Promise.reject(error));
  }
  const forget = (one: FiringAlert): void =>
    confirm({
      title: `Forget ${one.subject}?`,
      detail: 'For a sensor that is gone for good. The alert resolves, and watches it again only if it reports.',
      label: 'Forget',
      run: () => act(one, 'forget'),
    });

  function actions(one: FiringAlert): VNode {
    const rule = rules.find(({ id }) => id === one.alert);
    return (
      <div class="actions">
        {one.acknowledged ? (
          <Badge>Acknowledged</Badge>
        ) : (
          <Button onClick={() => act(one, 'acknowledge')}>Acknowledge</Button>
        )}
        {rule?.repeats &&
          !one.acknowledged &&
          (one.snoozed_ms ? (
            <Badge>Snoozed for {formatSpan(one.snoozed_ms)}</Badge>
          ) : (
            <Button onClick={() => act(one, 'snooze', { for: '8h' })}>Snooze 8 h</Button>
          ))}
        {rule?.topic && <Button onClick={() => forget(one)}>Forget</Button>}
      </div>
    );
  }
  return (
    <Card
      title="Firing"
      note={alerts.length === 0 && 'Nothing is firing.'}
      actions={unseen.length > 1 && <Button onClick={acknowledgeAll}>Acknowledge all {unseen.length}</Button>}
    >
      <Table
        rows={alerts}
        first={20}
        rowKey={({ alert, subject }) => `${alert}/${subject}`}
        columns={[
          ['Alert', ({ message }) => <p class="alarm">{printable(message)}</p>],
          [
            'Subject',
            ({ alert, subject }) => (
              <a href={rules.find(({ id }) => id === alert)?.topic ? link('live', subject) : link('system')}>
                <Subject subject={subject} />
              </a>
            ),
            'mono',
          ],
          ['Since', ({ since }) => timeOf(since)],
          ['', actions],
        ]}
      />
    </Card>
  );
}

function Watching({ topic, subjects, unreadable }: RuleView): VNode {
  if (topic === undefined) return <>This gateway</>;
  return (
    <>
      <div class="mono">{topic}</div>
      {subjects === 0 && unreadable !== undefined ? (
        <Badge tone="warn">Value not found</Badge>
      ) : (
        <small class="unbroken">{subjects === 0 ? 'no reading yet' : plural(subjects, 'sensor')}</small>
      )}
    </>
  );
}

async function requireUnchanged(seen: RuleView): Promise<void> {
  const meaning = ({ id, topic, when, to }: RuleView): string => JSON.stringify([id, topic, when, to]);
  const { rules } = await admin<{ rules: RuleView[] }>('GET', '/alerts/rules');
  if (!rules.some((rule) => meaning(rule) === meaning(seen)))
    throw new Error('this alert has been changed meanwhile; look at it again');
}

function Rules({ rules, refresh }: ListProps): VNode {
  const [results, setResults] = useState<TestResult[]>([]);
  async function test(id: string): Promise<void> {
    setResults([]);
    setResults((await admin<{ results: TestResult[] }>('POST', pathOf(id, 'test'))).results);
  }
  const remove = (rule: RuleView): void =>
    confirm({
      title: `Remove ${rule.id}?`,
      detail: 'It is taken out of bridge.yaml, and tells nobody any more.',
      label: 'Remove',
      run: () => amendAlerts({ without_alert: rule.id }, () => requireUnchanged(rule)).finally(refresh),
    });
  const actions = (rule: RuleView): VNode => (
    <div class="actions">
      {rule.to.length > 0 && <Button onClick={() => test(rule.id)}>Send a test</Button>}
      <Button onClick={() => remove(rule)}>Remove</Button>
    </div>
  );
  return (
    <Card title="Alerts in the config">
      {results.map(({ to, error }, index) => (
        <Notice key={index} tone={error ? 'bad' : 'good'}>
          {error ? `The test did not reach ${to}: ${error}` : `The test was taken by ${to}.`}
        </Notice>
      ))}
      <Table
        rows={rules}
        first={20}
        rowKey={({ id }) => id}
        columns={[
          ['Name', ({ id }) => <strong>{id}</strong>],
          ['Watches', (rule) => <Watching {...rule} />],
          ['When', ({ when }) => when],
          ['Tells', ({ to }) => to.join(', ') || 'Only the console'],
          ['', actions],
        ]}
      />
    </Card>
  );
}

function Log({ log }: { log: readonly (LogEntry & { ts: number })[] }): VNode {
  return (
    <Card title="Log">
      <Table
        rows={log}
        first={20}
        rowKey={({ ts, alert, subject, event }) => `${ts} ${alert}/${subject} ${event}`}
        columns={[
          ['Time', ({ ts }) => timeOf(ts)],
          ['Event', ({ event }) => <Badge tone={EVENTS[event][0]}>{EVENTS[event][1]}</Badge>],
          ['Message', ({ message }) => printable(message)],
        ]}
      />
    </Card>
  );
}

export function AlertsPage(_props: PageProps): VNode {
  const firing = usePoll<{ alerts: FiringAlert[] }>('/alerts', POLL_MS);
  const listed = usePoll<{ rules: RuleView[] }>('/alerts/rules', 2 * POLL_MS);
  const logged = usePoll<{ log: (LogEntry & { ts: number })[] }>('/alerts/log?limit=200', 2 * POLL_MS);
  const [adding, setAdding] = useState(false);
  if (!firing.data || !(listed.data || listed.error?.status === 404))
    return <Unloaded title="Alerts" error={firing.error ?? listed.error} />;
  const rules = answerOf(listed)?.rules ?? [];
  const log = answerOf(logged)?.log ?? [];
  const refresh = (): Promise<void> => refreshAll(firing, listed, logged);
  const close = (): void => {
    setAdding(false);
    void refresh();
  };
  const add = (
    <Button kind="primary" icon="plus" onClick={() => setAdding(true)}>
      New alert
    </Button>
  );
  return (
    <Page title="Alerts" note={firing.error && 'The gateway does not answer, so this may be old'} actions={add}>
      {rules.length === 0 ? (
        <div class="card">
          <Empty icon="alerts" title="No alerts yet">
            <p>
              Choose a value on the <a href={link('live')}>Live</a> page and press Alert, to hear when it passes a limit
              or its sensor goes quiet.
            </p>
          </Empty>
        </div>
      ) : (
        <>
          <Firing alerts={firing.data.alerts} rules={rules} refresh={refresh} />
          <Rules rules={rules} refresh={refresh} />
        </>
      )}
      {log.length > 0 && <Log log={log} />}
      {adding && <AlertDialog suggestion={{ subject: '', field: '$', value: undefined }} onClose={close} />}
    </Page>
  );
}
