import type { VNode } from 'preact';
import type { DeadLetterView } from '../../../features/admin/shapes.ts';
import { admin } from '../api.ts';
import { formatTime } from '../format.ts';
import { usePoll } from '../hooks.ts';
import { Dialog } from '../ui/dialog.tsx';
import { Notice } from '../ui/layout.tsx';
import { StoredMessage } from '../ui/payload.tsx';

export function LetterDialog({
  id,
  refresh,
  onClose,
}: {
  id: string;
  refresh(): Promise<void>;
  onClose(): void;
}): VNode {
  const { data: letter, error } = usePoll<DeadLetterView>(`/dlq/messages/${encodeURIComponent(id)}`);
  const run = (): Promise<unknown> => admin('POST', '/dlq/delete', { ids: [id] }).finally(refresh);
  return (
    <Dialog
      wide
      title="Dead letter"
      action={{ label: 'Delete', danger: true, disabled: !letter, run }}
      onClose={onClose}
    >
      {error && (
        <Notice tone="bad">{error.status === 404 ? 'It has been sent or deleted meanwhile.' : error.message}</Notice>
      )}
      {letter && (
        <>
          <Notice tone="warn">{letter.reason}</Notice>
          <StoredMessage
            message={letter}
            facts={[
              ['Subject', letter.subject],
              ['Code', letter.error_code],
              ['Route', letter.route_id],
              ['Sender', letter.sender_id],
              ['Queue', letter.extra_info?.queue],
              ['Group', letter.extra_info?.group],
              ['Address', letter.address],
              ['Received', formatTime(letter.received_at)],
              ['Attempts', letter.attempts],
              ['Redrive', letter.redrive_mode === 'auto' ? 'By itself, when the cause ends' : 'Only by hand'],
            ]}
          />
        </>
      )}
    </Dialog>
  );
}
