import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { GroupMessage, GroupMessagePage } from '../../../queue/schemas.ts';
import { admin, queryOf } from '../api.ts';
import { formatSpan, formatTime, plural } from '../format.ts';
import { usePoll } from '../hooks.ts';
import { Button } from '../ui/controls.tsx';
import { confirm, Dialog } from '../ui/dialog.tsx';
import { Notice, Pager, Table } from '../ui/layout.tsx';
import { payloadText, StoredMessage } from '../ui/payload.tsx';
import { toast } from '../ui/toasts.tsx';

const PAGE_SIZE = 20;
const PREVIEW_LENGTH = 80;
const STATES: Record<GroupMessage['state'], string> = {
  waiting: 'Waiting',
  held: 'Held',
  retrying: 'Waiting to be tried again',
  behind_key: 'Behind an earlier one with its key',
  dead_lettering: 'Becoming a dead letter',
};

function stateOf({ state, holder }: GroupMessage): string {
  return holder ? `Held by ${holder.name} for ${formatSpan(holder.held_ms)}` : STATES[state];
}

function preview({ payload }: GroupMessage): string {
  const text = payloadText(payload, true) ?? '(binary)';
  return text.length > PREVIEW_LENGTH ? `${text.slice(0, PREVIEW_LENGTH)}…` : text;
}

/** Sends a DELETE that discards messages, and says how many it did. */
export async function discard(path: string): Promise<void> {
  toast(`Discarded ${plural((await admin<{ discarded: number }>('DELETE', path)).discarded, 'message')}`);
}

function MessageDialog({ path, onClose }: { path: string; onClose(): void }): VNode {
  const { data: message, error } = usePoll<GroupMessage>(path);
  return (
    <Dialog wide title="Message" onClose={onClose}>
      {error && <Notice tone="bad">{error.status === 404 ? 'It has been settled meanwhile.' : error.message}</Notice>}
      {message && (
        <StoredMessage
          message={message}
          facts={[
            ['Subject', message.subject],
            ['State', stateOf(message)],
            ['Received', formatTime(message.received_at)],
            ['Attempts', `${message.deliveries}, of which ${message.failures} failed`],
            ['Partition key', message.partition_key],
          ]}
        />
      )}
    </Dialog>
  );
}

/** What one group has yet to settle. `path` is the group's, in the admin API. */
export function GroupMessages({
  name,
  path,
  onCleared,
}: {
  name: string;
  path: string;
  onCleared(): Promise<void>;
}): VNode {
  const [starts, setStarts] = useState<number[]>([]);
  const [opened, setOpened] = useState<number>();
  const { data, current, refresh } = usePoll<GroupMessagePage>(
    `${path}/messages${queryOf({ from: starts.at(-1), limit: PAGE_SIZE })}`,
    2000,
  );
  const { lag = 0, end, next, messages } = data ?? {};

  const clear = (): void =>
    confirm({
      title: `Clear ${name}?`,
      detail: `Its ${plural(lag, 'message')} will be discarded. Other groups keep theirs, and any that come later stay.`,
      label: 'Clear',
      async run() {
        await discard(`${path}/messages?before=${end}`);
        setStarts([]);
        await Promise.all([refresh(), onCleared()]);
      },
    });

  return (
    <section class="stack" aria-label={`Messages of ${name}`}>
      <header class="heading">
        <h2>{data ? `${name} has ${plural(lag, 'message')} to settle` : name}</h2>
        <Button disabled={lag === 0} onClick={clear}>
          Clear this group
        </Button>
      </header>
      <Table
        rows={messages}
        rowKey={({ offset }) => offset}
        columns={[
          ['Payload', preview, 'mono'],
          ['State', stateOf],
          ['Age', ({ age_ms }) => formatSpan(age_ms), 'number'],
          ['Attempts', ({ deliveries }) => deliveries, 'number'],
          ['', ({ offset }) => <Button onClick={() => setOpened(offset)}>View</Button>, 'number'],
        ]}
      />
      <Pager
        text={`Page ${starts.length + 1}`}
        older={starts.length > 0 && (() => setStarts(starts.slice(0, -1)))}
        newer={next !== undefined && (() => current && setStarts([...starts, next]))}
      />
      {opened !== undefined && (
        <MessageDialog path={`${path}/messages/${opened}`} onClose={() => setOpened(undefined)} />
      )}
    </section>
  );
}
