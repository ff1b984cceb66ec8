import { useLayoutEffect, useState } from 'preact/hooks';

/** State that belongs to the tab, and so outlives the page that set it. */
export class Shared<Value> {
  #value: Value;
  readonly #listeners = new Set<(token: object) => void>();

  constructor(initial: Value) {
    this.#value = initial;
  }

  get value(): Value {
    return this.#value;
  }

  set value(next: Value) {
    this.#value = next;
    for (const render of this.#listeners) render({});
  }

  get isShown(): boolean {
    return this.#listeners.size > 0;
  }

  listen(render: (token: object) => void): () => void {
    this.#listeners.add(render);
    return () => void this.#listeners.delete(render);
  }
}

/** Gives its value, and renders again when that changes. */
export function useShared<Value>(shared: Shared<Value>): Value {
  const [, render] = useState({});
  useLayoutEffect(() => shared.listen(render), [shared]);
  return shared.value;
}
