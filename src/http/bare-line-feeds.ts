// Hand-written firmware often ends its lines with LF alone, which RFC 9112 (section 2.2) lets a server accept. Node's
// switch for that also loosens the framing of bodies. So the first head of a connection is mended instead, and such a
// connection serves that one request.
import type { Server } from 'node:http';
import type { Socket } from 'node:net';
import { MAX_HEAD_BYTES } from './engine.ts';

const END_OF_HEAD = /\n\r?\n/;
const BARE_LINE_FEED = /(?<!\r)\n/;
/** A method, or the first letters of one. */
const STARTS_LIKE_HTTP = /^[\r\n]*(?:[A-Z-]+ |[A-Z-]*$)/;

function mended(head: string): string {
  const lines = head.trim().split(/\r?\n/);
  return [...lines.filter((line) => !/^connection:/i.test(line)), 'Connection: close', '', ''].join('\r\n');
}

/** Calls `serve` once the socket's first head is whole, or can never be, with its bytes back in the socket. */
function mendFirstHead(socket: Socket, patienceMs: number, serve: () => void): void {
  const drop = (): void => void socket.destroy();
  const timer = setTimeout(drop, patienceMs).unref();
  const stopTimer = (): void => clearTimeout(timer);
  let text = '';
  // Searching only each new piece keeps a head that comes byte by byte from taking quadratic time.
  let last = '';
  const take = (chunk: Buffer): void => {
    const piece = chunk.toString('latin1');
    const hasEnd = END_OF_HEAD.test(last + piece);
    text += piece;
    last = (last + piece.slice(-2)).slice(-2);
    const plausible = text.length > piece.length || STARTS_LIKE_HTTP.test(piece);
    if (!hasEnd && plausible && text.length <= MAX_HEAD_BYTES) return;
    const end = END_OF_HEAD.exec(text);
    const head = end ? text.slice(0, end.index + end[0].length) : '';
    stopTimer();
    socket.pause().off('data', take).off('error', drop).off('end', drop).off('close', stopTimer);
    if (BARE_LINE_FEED.test(head)) socket.unshift(mended(head) + text.slice(head.length), 'latin1');
    else socket.unshift(text.length > piece.length ? Buffer.from(text, 'latin1') : chunk);
    serve();
    socket.resume();
  };
  socket.on('data', take).on('error', drop).on('end', drop).on('close', stopTimer);
}

export function acceptBareLineFeeds(server: Server): Server {
  const listeners = server.listeners('connection');
  return server.removeAllListeners('connection').on('connection', (socket) =>
    mendFirstHead(socket, server.headersTimeout, () => {
      for (const listener of listeners) listener.call(server, socket);
    }),
  );
}
