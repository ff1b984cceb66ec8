import type { VNode } from 'preact';
import { useEffect, useMemo, useState } from 'preact/hooks';
import { BOARD_ALERTS, type BoardData, type TileAlert } from '../../../features/console/boards/shapes.ts';
import { boardStream } from '../../../features/console/shapes.ts';
import { API, call } from '../api.ts';
import { TopicStore } from '../data/topic-store.ts';
import { useTick } from '../hooks.ts';
import { ConnectionBadge, ConnectionNotice } from '../ui/connection.tsx';
import { IconButton } from '../ui/controls.tsx';
import { Empty } from '../ui/layout.tsx';
import { ThemeButton } from '../ui/theme.tsx';
import { Tiles } from './tiles.tsx';

function openStore(id: string, token: string, onBoard: (board: BoardData) => void): TopicStore {
  return new TopicStore({
    stream: boardStream(id),
    token,
    async latest() {
      const path = `${API}/boards/${encodeURIComponent(id)}?${new URLSearchParams({ token })}`;
      const board = await call<BoardData>('GET', path);
      onBoard(board);
      return board;
    },
  });
}

function toggleFullScreen(): Promise<void> {
  // Browsers offer the lock only over HTTPS, and may refuse it.
  navigator.wakeLock?.request().catch(() => {});
  return document.fullscreenElement ? document.exitFullscreen() : document.documentElement.requestFullscreen();
}

export function Wall({ id, token }: { id: string; token: string }): VNode {
  const now = useTick(500);
  const [board, setBoard] = useState<BoardData>();
  const store = useMemo(() => openStore(id, token, setBoard), []);
  useEffect(() => () => store.close(), [store]);
  useEffect(() => {
    if (board) document.title = board.name;
  }, [board]);

  if (store.state === 'refused') {
    return (
      <Empty icon="warning" title="This link no longer works">
        <p>The board was deleted or given a new key. Get its link from the console's Boards page.</p>
      </Empty>
    );
  }
  // What came live is newer than the board, and goes when the board is read again.
  const live = store.topics.get(BOARD_ALERTS)?.payload;
  const alerts = Array.isArray(live) ? (live as TileAlert[]) : board?.alerts;
  return (
    <main class="wall">
      <header class="heading">
        <h1>{board?.name}</h1>
        <div class="actions">
          <ConnectionBadge store={store} />
          <time>{new Date(now).toLocaleTimeString(undefined, { timeStyle: 'short' })}</time>
          <ThemeButton />
          {document.fullscreenEnabled && <IconButton icon="expand" label="Full screen" onClick={toggleFullScreen} />}
        </div>
      </header>
      <ConnectionNotice store={store} />
      {board && store.generation > 0 && (
        <Tiles
          store={store}
          tiles={board.tiles}
          alerts={alerts}
          sender={board.control ? { id, token, version: board.version } : undefined}
        />
      )}
    </main>
  );
}
