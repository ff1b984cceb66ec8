import type { Delivery, Receiver } from 'rhea';

/** Any format but 0 makes rhea hand a message over undecoded. */
const CLIPPED_FORMAT = -1;

interface Gathering {
  frames: (Buffer | undefined)[];
  format: number;
}

interface Transfer {
  payload: Buffer | undefined;
}

/** rhea gathers a whole message, however large. This leaves it only the first frame of one that is over the limit. */
export function clipLargeMessages(link: Receiver, limit: number): void {
  const session = link.session as unknown as { on_transfer(frame: Transfer): void };
  const onTransfer = session.on_transfer.bind(session);
  let bytes = 0;
  session.on_transfer = (frame) => {
    const gathering = (link as unknown as { _incomplete: Gathering | undefined })._incomplete;
    bytes = (gathering ? bytes : 0) + (frame.payload?.length ?? 0);
    if (gathering && bytes > limit) {
      gathering.frames.length = 1;
      gathering.format = CLIPPED_FORMAT;
      frame.payload = undefined;
    }
    onTransfer(frame);
  };
}

export const isClipped = ({ format }: Delivery): boolean => format === CLIPPED_FORMAT;
