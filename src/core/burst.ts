// The messages of one read arrive together, and share what can be shared.
import { onWallClockChange, wallNow } from './wall-clock.ts';

const MOST_TOGETHER = 64;

let inBurst = false;
/** The burst's time, and how many more messages may have it. */
const arrival = { time: 0, left: 0 };
const unfinished: { finish(): void }[] = [];
/** What waits for the end of the burst under way, if there is one. */
let closing: (() => void)[] | undefined;

onWallClockChange(() => {
  arrival.left = 0;
});

/** Runs `take` as one burst. All that was gathered meanwhile is done before it returns or throws. */
export function arrivingTogether(take: () => void): void {
  inBurst = true;
  arrival.left = 0;
  closing ??= [];
  try {
    take();
  } finally {
    endBurst();
  }
}

function endBurst(): void {
  inBurst = false;
  try {
    for (let gatherer = unfinished.pop(); gatherer; gatherer = unfinished.pop()) gatherer.finish();
  } finally {
    const tasks = closing ?? [];
    closing = undefined;
    for (const task of tasks) task();
  }
}

/** Runs a task once all that the burst has gathered is done. False, and it never runs, if no burst is under way. */
export function atEndOfBurst(task: () => void): boolean {
  closing?.push(task);
  return closing !== undefined;
}

/** The time of a message that is made now. A look at the clock costs more than making one. */
export function arrivalTime(): number {
  if (!inBurst) return wallNow();
  if (arrival.left === 0) {
    arrival.time = wallNow();
    arrival.left = MOST_TOGETHER;
  }
  arrival.left--;
  return arrival.time;
}

/**
 * Does some work for each item, in order: at once, or during a burst for many in a row. The whole path of a message is
 * more code than a processor keeps ready, so a part of it runs much faster in a loop of its own.
 */
export class Gatherer<Item> {
  readonly #work: (item: Item) => void;
  #items: Item[] | undefined;

  constructor(work: (item: Item) => void) {
    this.#work = work;
  }

  add(item: Item): void {
    if (this.#items) {
      if (this.#items.push(item) === MOST_TOGETHER) this.finish();
    } else if (inBurst) {
      this.#items = [item];
      if (!unfinished.includes(this)) unfinished.push(this);
    } else this.#work(item);
  }

  finish(): void {
    const items = this.#items;
    this.#items = undefined;
    if (items) for (const item of items) this.#work(item);
  }
}
