import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { formatBytes } from '../../../core/display.ts';
import type { DeadLetterPage, DeadLetterView, RedriveResult } from '../../../features/admin/shapes.ts';
import { ADMIN, admin } from '../api.ts';
import { formatTime, plural, sentence } from '../format.ts';
import { usePoll } from '../hooks.ts';
import { Badge, Button, Download, IconButton, Snippet } from '../ui/controls.tsx';
import { Dialog, useConfirm } from '../ui/dialog.tsx';
import { Empty, Facts, Notice, Page, Table } from '../ui/layout.tsx';
import { Subject } from '../ui/reading.tsx';
import { toast } from '../ui/toasts.tsx';
import type { PageProps } from './page.ts';

const PAGE_SIZE = 50;

function decodePayload(base64: string): { text: string; binary: boolean } {
  const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  try {
    return { text: new TextDecoder('utf-8', { fatal: true }).decode(bytes), binary: false };
  } catch {
    return { text: base64, binary: true };
  }
}

function redrive(letters: DeadLetterView[]): Promise<RedriveResult> {
  return admin('POST', '/dlq/redrive', { ids: letters.map(({ id }) => id) });
}

/** What fails again stays at the front, and is skipped. The count keeps new arrivals from making this endless. */
async function redriveAll(count: number): Promise<RedriveResult> {
  const total: RedriveResult = { redriven: 0, failed: 0, errors: [] };
  while (total.redriven + total.failed < count) {
    const { messages } = await admin<DeadLetterPage>('GET', `/dlq/messages?limit=100&offset=${total.failed}`);
    if (messages.length === 0) break;
    const { redriven, failed, errors } = await redrive(messages);
    total.redriven += redriven;
    total.failed += failed;
    if (total.errors.length === 0) total.errors = errors;
  }
  return total;
}

function LetterDialog({ id, remove, onClose }: { id: string; remove(): Promise<void>; onClose(): void }): VNode {
  const { data: letter, error } = usePoll<DeadLetterView>(`/dlq/messages/${encodeURIComponent(id)}`);
  const { text, binary } = decodePayload(letter?.payload ?? '');
  return (
    <Dialog wide title="Dead letter" action={{ label: 'Delete', danger: true, run: remove }} onClose={onClose}>
      {error && <Notice tone="bad">{error.message}</Notice>}
      {letter && (
        <>
          <Notice tone="warn">{letter.reason}</Notice>
          <Facts
            facts={[
              ['Subject', letter.subject],
              ['Code', letter.error_code],
              ['Route', letter.route_id],
              ['Sender', letter.sender_id],
              ['Address', letter.address],
              ['Received', formatTime(letter.received_at)],
              ['Attempts', letter.attempts],
              ['Redrive', letter.redrive_mode === 'auto' ? 'By itself, when the cause ends' : 'Only by hand'],
              ['Payload', `${formatBytes(letter.payload_bytes)}${binary ? ', binary, shown as base64' : ''}`],
              ...Object.entries(letter.headers ?? {}).map(([name, value]): [string, string] => [
                `Header ${name}`,
                value,
              ]),
            ]}
          />
          {text && <Snippet text={text} />}
        </>
      )}
    </Dialog>
  );
}

export function DeadLettersPage({ status: { dlq }, refreshStatus }: PageProps): VNode {
  const [wantedOffset, setOffset] = useState(0);
  const offset = wantedOffset < dlq.count ? wantedOffset : 0;
  const page = usePoll<DeadLetterPage>(`/dlq/messages?limit=${PAGE_SIZE}&offset=${offset}`, 3000);
  const [opened, setOpened] = useState<string>();
  const [confirmation, confirm] = useConfirm();
  const letters = page.data?.messages;

  function refresh(): void {
    page.refresh();
    refreshStatus();
  }

  function report({ redriven, failed, errors }: RedriveResult): void {
    const delivered = `Delivered ${plural(redriven, 'message')}`;
    if (errors[0]) toast(`${delivered}; ${failed} failed again: ${errors[0].error}`, 'bad');
    else toast(delivered);
    refresh();
  }

  const purge = (): void =>
    confirm({
      title: 'Purge all dead letters?',
      detail: `${plural(dlq.count, 'message')} will be deleted for good. Export them first to keep a copy.`,
      label: 'Purge',
      run: () => admin('POST', '/dlq/purge', { confirm_purge_all: true }).then(refresh),
    });

  const actions = letters && letters.length > 0 && (
    <>
      <Download href={`${ADMIN}/dlq/export`}>Export</Download>
      <Button onClick={purge}>Purge all</Button>
      <Button kind="primary" onClick={() => redriveAll(dlq.count).then(report)}>
        Redrive all
      </Button>
    </>
  );
  const rowActions = (letter: DeadLetterView): VNode => (
    <div class="actions">
      <Button onClick={() => setOpened(letter.id)}>View</Button>
      <Button onClick={() => redrive([letter]).then(report)}>Redrive</Button>
    </div>
  );
  const why = (letter: DeadLetterView): VNode => (
    <>
      <Badge>{letter.error_code}</Badge> {sentence(letter.reason)}
    </>
  );

  const note = dlq.count > 0 ? `${plural(dlq.count, 'message')}, ${formatBytes(dlq.bytes)}, oldest first` : '';
  return (
    <Page title="Dead letters" note={note} actions={actions}>
      {letters && (
        <div class="card">
          {letters.length === 0 && (
            <Empty icon="letters" title="No dead letters">
              <p>
                A message that cannot be delivered waits here with the reason, until you send it again or delete it.
              </p>
            </Empty>
          )}
          <Table
            rows={letters}
            columns={[
              ['Subject', (letter) => <Subject subject={letter.subject} />, 'mono'],
              ['Why', why],
              ['From', (letter) => letter.route_id || letter.category],
              ['Failed', (letter) => formatTime(letter.failed_at), 'number'],
              ['', rowActions, 'number'],
            ]}
          />
          {dlq.count > PAGE_SIZE && (
            <footer class="actions">
              <small>{`${offset + 1} to ${offset + letters.length}`}</small>
              <IconButton
                icon="left"
                label="Older"
                disabled={offset === 0}
                onClick={() => setOffset(offset - PAGE_SIZE)}
              />
              <IconButton
                icon="right"
                label="Newer"
                disabled={!page.data?.has_more}
                onClick={() => setOffset(offset + PAGE_SIZE)}
              />
            </footer>
          )}
        </div>
      )}
      {opened && (
        <LetterDialog
          id={opened}
          remove={() => admin('POST', '/dlq/delete', { ids: [opened] }).then(refresh)}
          onClose={() => setOpened(undefined)}
        />
      )}
      {confirmation}
    </Page>
  );
}
