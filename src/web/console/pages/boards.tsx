import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { Board, BoardContent, Tile } from '../../../features/console/shapes.ts';
import { admin, GATEWAY_URL } from '../api.ts';
import { usePoll } from '../hooks.ts';
import { go, link } from '../route.ts';
import { Button, IconButton, Input, Segments, Snippet } from '../ui/controls.tsx';
import { Dialog, useConfirm } from '../ui/dialog.tsx';
import { Empty, Page } from '../ui/layout.tsx';
import type { PageProps } from './page.ts';
import { EditTileDialog, saveBoard } from './tile-dialogs.tsx';
import { Tiles } from './tiles.tsx';

interface BoardProps {
  board: Board;
  refresh(): void;
  onClose(): void;
}

function WallDialog({ board, refresh, onClose }: BoardProps): VNode {
  const address = `${GATEWAY_URL}/${link('wall', board.id, board.key)}`;
  return (
    <Dialog title="Show on a wall tablet" onClose={onClose}>
      <p>This link needs no login. Its key reads the topics on this board and nothing else.</p>
      <Snippet text={address} />
      <footer class="actions">
        <Button onClick={() => admin('POST', `/boards/${board.id}/key`).then(refresh)}>
          Revoke and make a new link
        </Button>
        <a class="button primary" href={address}>
          Open here
        </a>
      </footer>
    </Dialog>
  );
}

function RenameDialog({ board, refresh, onClose }: BoardProps): VNode {
  const [name, setName] = useState(board.name);
  const run = (): Promise<void> => saveBoard(board, { name }).then(refresh);
  return (
    <Dialog title="Rename board" action={{ label: 'Save', run }} onClose={onClose}>
      <Input label="Board name" value={name} onInput={setName} required autofocus />
    </Dialog>
  );
}

function spliced(tiles: readonly Tile[], start: number, count: number, ...added: Tile[]): Partial<BoardContent> {
  return { tiles: [...tiles.slice(0, start), ...added, ...tiles.slice(start + count)] };
}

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

export function BoardsPage({ store, argument }: PageProps): VNode {
  const { data, refresh } = usePoll<{ boards: Board[] }>('/boards', 5000);
  const [editing, setEditing] = useState(false);
  // A number is the index of the tile that is being edited.
  const [dialog, setDialog] = useState<'wall' | 'rename' | number>();
  const [confirmation, confirm] = useConfirm();
  const board = data?.boards.find(({ id }) => id === argument) ?? data?.boards[0];
  if (!data || !board) return <Page title="Boards">{data && <NoTiles title="No boards yet" />}</Page>;

  const { tiles } = board;
  const change = (changes: Partial<BoardContent>): Promise<void> => saveBoard(board, changes).then(refresh);
  const swap = (at: number): Promise<void> => change(spliced(tiles, at, 2, ...tiles.slice(at, at + 2).reverse()));
  const dialogProps = { board, refresh, onClose: () => setDialog(undefined) };
  const remove = (): void =>
    confirm({
      title: `Delete ${board.name}?`,
      detail: 'Its tiles go, and tablets that show it stop.',
      label: 'Delete',
      run: () => admin('DELETE', `/boards/${board.id}`).then(refresh),
    });

  const controls = (index: number): VNode => (
    <footer class="actions">
      <IconButton icon="left" label="Move earlier" disabled={index === 0} onClick={() => swap(index - 1)} />
      <IconButton icon="right" label="Move later" disabled={index === tiles.length - 1} onClick={() => swap(index)} />
      <IconButton icon="edit" label="Edit tile" onClick={() => setDialog(index)} />
      <IconButton icon="close" label="Remove tile" onClick={() => change(spliced(tiles, index, 1))} />
    </footer>
  );

  const actions = editing ? (
    <>
      <Button onClick={() => setDialog('rename')}>Rename</Button>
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
      <Button kind="primary" icon="expand" onClick={() => setDialog('wall')}>
        Wall display
      </Button>
    </>
  );

  const names = data.boards.map(({ id, name }) => [id, name] as const);
  return (
    <Page title={board.name} note="Pin more from the Live page" actions={actions}>
      {names.length > 1 && (
        <Segments label="Boards" value={board.id} options={names} onChange={(id) => go('boards', id)} />
      )}
      {tiles.length === 0 && <NoTiles title="This board is empty" />}
      <Tiles store={store} tiles={tiles} controls={editing ? controls : undefined} />
      {dialog === 'wall' && <WallDialog {...dialogProps} />}
      {dialog === 'rename' && <RenameDialog {...dialogProps} />}
      {typeof dialog === 'number' && (
        <EditTileDialog
          tile={tiles[dialog] as Tile}
          save={(tile) => change(spliced(tiles, dialog, 1, tile))}
          onClose={dialogProps.onClose}
        />
      )}
      {confirmation}
    </Page>
  );
}
