export interface ServerEvent {
  id?: string;
  event?: string;
  data?: string;
}

/** Reads the gateway's own streams, which end lines with LF alone and give each event one line of data. */
export class ServerEventParser {
  #rest = '';
  #event: ServerEvent = {};

  /** The events that this chunk completes. */
  take(chunk: string): ServerEvent[] {
    const lines = chunk.split('\n');
    lines[0] = this.#rest + lines[0];
    this.#rest = lines.pop() ?? '';
    const events: ServerEvent[] = [];
    for (const line of lines) {
      if (line.startsWith('data: ')) this.#event.data = line.slice('data: '.length);
      else if (line.startsWith('event: ')) this.#event.event = line.slice('event: '.length);
      else if (line.startsWith('id: ')) this.#event.id = line.slice('id: '.length);
      else if (line === '') {
        events.push(this.#event);
        this.#event = {};
      }
    }
    return events;
  }
}
