import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { API, admin, call, queryOf } from '../api.ts';
import { formatNumber, plural } from '../format.ts';
import { Button, Input } from '../ui/controls.tsx';
import { confirm, Dialog, openDialog } from '../ui/dialog.tsx';
import { toast } from '../ui/toasts.tsx';

function FilterDialog({ onClose }: { onClose(): void }): VNode {
  const [typed, setTyped] = useState('');

  async function count(): Promise<void> {
    const topic = typed.trim();
    const query = queryOf({ topic, limit: 100_000, extents: 'false' });
    const { series } = await call<{ series: { subject: string }[] }>('GET', `${API}/series${query}`);
    if (!topic || !series[0]) throw new Error('no series matches that filter');
    confirm({
      title: `Delete every series of ${topic}?`,
      detail: `That is ${formatNumber(series.length)} now, such as those of ${series[0].subject}. Their readings are gone for good.`,
      label: 'Delete',
      async run() {
        const { readings } = await admin<{ readings: number }>('POST', '/history/delete', { topic });
        toast(`Deleted ${plural(readings, 'reading')}`);
        onClose();
      },
    });
  }

  return (
    <Dialog title="Delete series" action={{ label: 'Find them', run: count, staysOpen: true }} onClose={onClose}>
      <Input label="Topic filter" mono placeholder="old-shed/#" value={typed} onInput={setTyped} required autofocus />
    </Dialog>
  );
}

/** For a history that is full of series that nobody wants, such as those of topics with an id in their name. */
export function DeleteSeries(): VNode {
  return <Button onClick={() => openDialog((close) => <FilterDialog onClose={close} />)}>Delete series</Button>;
}
