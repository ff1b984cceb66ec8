import { useCallback, useEffect, useLayoutEffect, useRef, useState } from 'preact/hooks';
import { type ApiError, admin } from './api.ts';

/** Renders again at this interval, while the page can be seen, and gives the time. */
export function useTick(intervalMs: number): number {
  const [, setTick] = useState(0);
  useEffect(() => {
    const timer = setInterval(() => document.hidden || setTick((tick) => tick + 1), intervalMs);
    return () => clearInterval(timer);
  }, [intervalMs]);
  return Date.now();
}

export interface Polled<Data> {
  /** The last good answer, which stays while later requests fail. */
  data: Data | undefined;
  error: ApiError | undefined;
  refresh(): void;
}

/** GETs a path of the admin API now, and again after each interval, if one is given. */
export function usePoll<Data>(path: string, intervalMs?: number): Polled<Data> {
  const [result, setResult] = useState<{ data?: Data; error?: ApiError }>({});
  const [round, setRound] = useState(0);
  useEffect(() => {
    let current = true;
    let timer: ReturnType<typeof setTimeout>;
    const again = (): void => {
      if (current && intervalMs) timer = setTimeout(() => (document.hidden ? again() : load()), intervalMs);
    };
    const load = (): Promise<void> =>
      admin<Data>('GET', path)
        .then(
          (data) => current && setResult({ data }),
          (error: ApiError) => current && setResult(({ data }) => ({ data, error })),
        )
        .then(again);
    load();
    return () => {
      current = false;
      clearTimeout(timer);
    };
  }, [path, intervalMs, round]);
  return { data: result.data, error: result.error, refresh: useCallback(() => setRound((last) => last + 1), []) };
}

/** POSTs the body once it has stopped changing, for answers that follow what is being typed. Undefined asks nothing. */
export function useAnswer<Data>(path: string, body: unknown): { data?: Data; error?: ApiError; current: boolean } {
  const key = JSON.stringify(body);
  const [result, setResult] = useState<{ key?: string; data?: Data; error?: ApiError }>({});
  useEffect(() => {
    if (body === undefined) return setResult({});
    let current = true;
    const ask = (): Promise<unknown> =>
      admin<Data>('POST', path, body).then(
        (data) => current && setResult({ key, data }),
        (error: ApiError) => current && setResult({ key, error }),
      );
    const timer = setTimeout(ask, 300);
    return () => {
      current = false;
      clearTimeout(timer);
    };
  }, [path, key]);
  return { ...result, current: result.key === key };
}

export function useSize<Target extends HTMLElement>(): [{ current: Target | null }, { width: number; height: number }] {
  const element = useRef<Target | null>(null);
  const [size, setSize] = useState({ width: 0, height: 0 });
  useLayoutEffect(() => {
    const target = element.current as Target;
    const observer = new ResizeObserver(() => setSize({ width: target.clientWidth, height: target.clientHeight }));
    observer.observe(target);
    return () => observer.disconnect();
  }, []);
  return [element, size];
}

export function useWindowEvent<Name extends keyof WindowEventMap>(
  name: Name,
  listener: (event: WindowEventMap[Name]) => void,
): void {
  const latest = useRef(listener);
  latest.current = listener;
  useLayoutEffect(() => {
    const handle = (event: WindowEventMap[Name]): void => latest.current(event);
    addEventListener(name, handle);
    return () => removeEventListener(name, handle);
  }, [name]);
}
