import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { Board, Tile } from '../../../features/console/boards/shapes.ts';
import { admin } from '../api.ts';
import { DEFAULT_TILE_SPAN_MS } from '../data/plot.ts';
import { randomHex } from '../format.ts';
import { usePoll } from '../hooks.ts';
import { SPANS } from '../ui/chart-panel.tsx';
import { Input, Select } from '../ui/controls.tsx';
import { Dialog } from '../ui/dialog.tsx';
import { toast } from '../ui/toasts.tsx';
import { changeBoard } from './board-requests.ts';
import { ControlFields, withKind } from './control-fields.tsx';

const KINDS = [
  ['chart', 'Value and chart'],
  ['value', 'Value only'],
  ['switch', 'A switch'],
  ['button', 'A button'],
  ['setpoint', 'A set point'],
] as const;

const SILENCES = [
  [0, 'Three missed reports'],
  [60_000, '1 minute'],
  [900_000, '15 minutes'],
  [3_600_000, '1 hour'],
  [86_400_000, '1 day'],
  [604_800_000, '1 week'],
] as const;

const TILE_SPANS = [SPANS[0], [DEFAULT_TILE_SPAN_MS, 'Six hours'], ...SPANS.slice(1)] as const;

function TileFields({ tile, onChange }: { tile: Tile; onChange(tile: Tile): void }): VNode {
  return (
    <>
      <div class="row">
        <Input label="Label" value={tile.label} onInput={(label) => onChange({ ...tile, label })} autofocus />
        <Input label="Unit" value={tile.unit} onInput={(unit) => onChange({ ...tile, unit })} />
      </div>
      <div class="row">
        <Select label="Show" value={tile.kind} options={KINDS} onChange={(kind) => onChange(withKind(tile, kind))} />
        <Select<number>
          label="Stale after"
          value={tile.stale_after_ms}
          options={SILENCES}
          onChange={(stale_after_ms) => onChange({ ...tile, stale_after_ms })}
        />
      </div>
      {tile.command && <ControlFields key={tile.kind} tile={tile} command={tile.command} onChange={onChange} />}
      {tile.kind === 'chart' && (
        <Select<number>
          label="Time in the chart"
          value={tile.span_ms ?? DEFAULT_TILE_SPAN_MS}
          options={TILE_SPANS}
          onChange={(span_ms) => onChange({ ...tile, span_ms })}
        />
      )}
    </>
  );
}

interface PinProps {
  tile: Tile;
  boardId?: string | undefined;
  onClose(): void;
}

export function PinDialog({ tile: suggested, boardId, onClose }: PinProps): VNode {
  const boards = usePoll<{ boards: Board[] }>('/boards').data?.boards;
  const [tile, setTile] = useState<Tile>({ ...suggested, id: randomHex(6) });
  const [chosenId, setChosenId] = useState(boardId);
  const [name, setName] = useState('Home');
  const id = chosenId ?? boards?.[0]?.id ?? '';

  async function pin(): Promise<void> {
    // After a lost answer, the tile and its new board may be there already.
    const isThis = (other: Tile): boolean => other.id === tile.id;
    const now = await admin<{ boards: Board[] }>('GET', '/boards');
    const made = id === '' ? now.boards.find((board) => board.name === name) : undefined;
    const target = made?.id ?? id;
    const board = await (target === ''
      ? admin<Board>('POST', '/boards', { name, tiles: [tile] })
      : changeBoard(target, ({ tiles }) => ({ tiles: [...tiles.filter((other) => !isThis(other)), tile] })));
    toast(`Pinned to ${board.name}`);
  }

  const options = [...(boards ?? []).map((board) => [board.id, board.name] as const), ['', 'A new board'] as const];
  return (
    <Dialog title="Pin to a board" action={{ label: 'Pin', run: pin, disabled: !boards }} onClose={onClose}>
      <TileFields tile={tile} onChange={setTile} />
      <div class="row">
        <Select label="Board" value={id} options={options} onChange={setChosenId} />
        {boards && id === '' && <Input label="Board name" value={name} onInput={setName} required />}
      </div>
    </Dialog>
  );
}

interface EditProps {
  tile: Tile;
  save(tile: Tile): Promise<unknown>;
  onClose(): void;
}

export function EditTileDialog({ tile: original, save, onClose }: EditProps): VNode {
  const [tile, setTile] = useState(original);
  return (
    <Dialog title="Edit tile" action={{ label: 'Save', run: () => save(tile) }} onClose={onClose}>
      {!tile.command && <p class="mono muted">{`${tile.subject} ${tile.field}`}</p>}
      <TileFields tile={tile} onChange={setTile} />
    </Dialog>
  );
}
