import type { VNode } from 'preact';
import { useLayoutEffect, useState } from 'preact/hooks';
import type { Status } from '../../../features/admin/shapes.ts';
import type { Board, BoardContent, Tile, TileAlert } from '../../../features/console/boards/shapes.ts';
import { admin, queryOf } from '../api.ts';
import { useDashboardAddress, usePoll } from '../hooks.ts';
import { go, link } from '../route.ts';
import { Button, IconButton, Input, Segments, Snippet } from '../ui/controls.tsx';
import { confirm, Dialog } from '../ui/dialog.tsx';
import { Empty, Notice, Page, Unloaded } from '../ui/layout.tsx';
import { toast } from '../ui/toasts.tsx';
import { changeBoard, placeOf } from './board-requests.ts';
import { CommandLog } from './command-log.tsx';
import { withKind } from './control-fields.tsx';
import { isControl } from './control-tiles.tsx';
import type { PageProps } from './page.ts';
import { EditTileDialog, PinDialog } from './tile-dialogs.tsx';
import { Tiles } from './tiles.tsx';

const NEW_CONTROL = withKind(
  { subject: '', field: '$', kind: 'value', label: '', unit: '', stale_after_ms: 0 },
  'switch',
);

const ACCESS = [
  [false, 'Only reads'],
  [true, 'May use the controls'],
] as const;

type Change = (edit: (board: Board) => Partial<BoardContent>) => Promise<unknown>;

interface BoardProps {
  board: Board;
  change: Change;
  onClose(): void;
}

function WallDialog({
  board,
  status,
  change,
  refresh,
  onClose,
}: BoardProps & { status: Status; refresh(): Promise<void> }): VNode {
  const dashboards = useDashboardAddress(status);
  const place = link('wall', board.id, board.key);
  const allow = (control: boolean): unknown =>
    change(() => ({ control })).catch((error: Error) => toast(error.message, 'bad'));
  return (
    <Dialog title="Show on a wall tablet" onClose={onClose}>
      <p>
        This link needs no login. Its key reads the topics on this board
        {board.control ? ", sends its tiles' commands, and does nothing else." : ' and nothing else.'}
      </p>
      {(board.control || board.tiles.some(isControl)) && (
        <Segments label="Whoever has the link" value={board.control ?? false} options={ACCESS} onChange={allow} />
      )}
      {dashboards && <Snippet text={`${dashboards.url}/${place}`} />}
      {dashboards?.localOnly && (
        <Notice tone="warn">
          Only this machine can open it. For a tablet, set http.stream_listen to 0.0.0.0:8081.
        </Notice>
      )}
      <footer class="actions">
        <Button
          onClick={() =>
            admin('POST', `/boards/${board.id}/key${queryOf({ version: board.version })}`).finally(refresh)
          }
        >
          Revoke and make a new link
        </Button>
        <a class="button primary" href={place}>
          Open here
        </a>
      </footer>
    </Dialog>
  );
}

function RenameDialog({ board, change, onClose }: BoardProps): VNode {
  const [name, setName] = useState(board.name);
  const run = (): Promise<unknown> =>
    change((now) => {
      if (now.name !== board.name) throw new Error(`this board has been renamed to ${now.name} meanwhile`);
      return { name };
    });
  return (
    <Dialog title="Rename board" action={{ label: 'Save', run }} onClose={onClose}>
      <Input label="Board name" value={name} onInput={setName} required autofocus />
    </Dialog>
  );
}

/** Takes the tile out, and puts these in, this many places later. */
const replacing =
  (seen: Tile, added: Tile[], later = 0) =>
  ({ tiles }: Board): Partial<BoardContent> => {
    const place = placeOf(seen, tiles);
    const others = tiles.filter((_, index) => index !== place);
    const at = Math.max(0, place + later);
    return { tiles: [...others.slice(0, at), ...added, ...others.slice(at)] };
  };

function NoTiles({ title }: { title: string }): VNode {
  return (
    <div class="card">
      <Empty icon="boards" title={title}>
        <p>
          Choose a value on the <a href={link('live')}>Live</a> page and pin it. A board is kept on the gateway, and can
          fill a wall tablet.
        </p>
      </Empty>
    </div>
  );
}

export function BoardsPage({ store, status, argument }: PageProps): VNode {
  const { data, error, refresh } = usePoll<{ boards: Board[] }>('/boards', 5000);
  const alerts = usePoll<{ alerts: TileAlert[] }>('/alerts', 2000).data?.alerts;
  const [editing, setEditing] = useState(false);
  // A dialog keeps the board that it was opened on, whatever the page shows by now.
  const [dialog, setDialog] = useState<{ kind: 'wall' | 'rename' | 'control' | 'tile'; on?: Board; tile?: Tile }>();
  const board = argument ? data?.boards.find(({ id }) => id === argument) : data?.boards[0];
  // The address names the board, so that no rename or other tab puts another in its place.
  useLayoutEffect(() => {
    if (board && !argument) location.replace(link('boards', board.id));
  }, [board?.id, argument]);
  if (!data) return <Unloaded title="Boards" error={error} />;
  const changeOf =
    ({ id }: Board): Change =>
    (edit) =>
      changeBoard(id, edit).finally(refresh);

  function dialogView(): VNode | undefined {
    const { kind, on, tile } = dialog ?? {};
    const onClose = (): void => {
      setDialog(undefined);
      // A control may have gone to a new board.
      if (!board) go('boards');
      void refresh();
    };
    if (kind === 'control') return <PinDialog tile={NEW_CONTROL} boardId={on?.id} onClose={onClose} />;
    if (!on) return undefined;
    const change = changeOf(on);
    if (tile)
      return <EditTileDialog tile={tile} save={(edited) => change(replacing(tile, [edited]))} onClose={onClose} />;
    if (kind === 'rename') return <RenameDialog board={on} change={change} onClose={onClose} />;
    const current = data?.boards.find(({ id }) => id === on.id) ?? on;
    return <WallDialog board={current} status={status} change={change} refresh={refresh} onClose={onClose} />;
  }

  const addControl = (
    <Button icon="plus" onClick={() => setDialog({ kind: 'control', on: board })}>
      Add a control
    </Button>
  );
  if (!board) {
    return (
      <Page title="Boards" actions={addControl}>
        {data.boards.length === 0 ? (
          <NoTiles title="No boards yet" />
        ) : (
          <Notice
            tone="warn"
            actions={
              <a class="button" href={link('boards')}>
                Show the others
              </a>
            }
          >
            This board has been deleted.
          </Notice>
        )}
        {dialogView()}
      </Page>
    );
  }

  const { id, name, tiles, version } = board;
  const change = changeOf(board);
  const remove = (): void =>
    confirm({
      title: `Delete ${name}?`,
      detail: 'Its tiles go, and tablets that show it stop.',
      label: 'Delete',
      run: () =>
        admin('DELETE', `/boards/${id}${queryOf({ version })}`)
          .finally(refresh)
          .then(() => location.hash === link('boards', id) && location.replace(link('boards'))),
    });

  const tileActions = (tile: Tile, index: number): VNode => (
    <footer class="actions">
      <IconButton
        icon="left"
        label="Move earlier"
        disabled={index === 0}
        onClick={() => change(replacing(tile, [tile], -1))}
      />
      <IconButton
        icon="right"
        label="Move later"
        disabled={index === tiles.length - 1}
        onClick={() => change(replacing(tile, [tile], 1))}
      />
      <IconButton icon="edit" label="Edit tile" onClick={() => setDialog({ kind: 'tile', on: board, tile })} />
      <IconButton icon="close" label="Remove tile" onClick={() => change(replacing(tile, []))} />
    </footer>
  );

  const actions = editing ? (
    <>
      {addControl}
      <Button onClick={() => setDialog({ kind: 'rename', on: board })}>Rename</Button>
      <Button onClick={remove}>Delete board</Button>
      <Button kind="primary" icon="check" onClick={() => setEditing(false)}>
        Done
      </Button>
    </>
  ) : (
    <>
      <Button icon="edit" onClick={() => setEditing(true)}>
        Edit
      </Button>
      <Button kind="primary" icon="expand" onClick={() => setDialog({ kind: 'wall', on: board })}>
        Wall display
      </Button>
    </>
  );

  const names = data.boards.map((one) => [one.id, one.name] as const);
  return (
    <Page title={name} note="Pin more from the Live page" actions={actions}>
      {names.length > 1 && <Segments label="Boards" value={id} options={names} onChange={(to) => go('boards', to)} />}
      {tiles.length === 0 && <NoTiles title="This board is empty" />}
      <Tiles
        key={id}
        store={store}
        tiles={tiles}
        alerts={alerts}
        sender={editing ? undefined : { id, version }}
        editing={editing ? tileActions : undefined}
      />
      {tiles.some(isControl) && <CommandLog />}
      {dialogView()}
    </Page>
  );
}
