import { useCallback, useEffect, useLayoutEffect, useRef, useState } from 'preact/hooks';
import type { Status, SystemFacts } from '../../features/admin/shapes.ts';
import { type DashboardAddress, dashboardAddress } from './addresses.ts';
import { ApiError, admin, GATEWAY_URL } from './api.ts';

const RETRY_MS = 1000;

/** The gateway is away, starting or stopping, so the same request may work in a moment. */
const isPassing = ({ status }: ApiError): boolean => status === 0 || status >= 500;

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
  /** Whether `data` is for the path that is asked for now. */
  current: boolean;
  refresh(): void;
}

/** GETs a path of the admin API now, and again after each interval, if one is given, or else until it is answered. */
export function usePoll<Data>(path: string, intervalMs?: number): Polled<Data> {
  const [result, setResult] = useState<{ path?: string; data?: Data; error?: ApiError }>({});
  const [round, setRound] = useState(0);
  useEffect(() => {
    let current = true;
    let timer: ReturnType<typeof setTimeout>;
    const again = (ms: number | undefined): void => {
      if (ms) timer = setTimeout(() => (document.hidden ? again(ms) : load()), ms);
    };
    const load = (): Promise<void> =>
      admin<Data>('GET', path).then(
        (data) => {
          if (!current) return;
          setResult({ path, data });
          again(intervalMs);
        },
        (error: ApiError) => {
          if (!current) return;
          setResult((last) => ({ ...last, error }));
          again(isPassing(error) ? RETRY_MS : intervalMs);
        },
      );
    load();
    return () => {
      current = false;
      clearTimeout(timer);
    };
  }, [path, intervalMs, round]);
  const refresh = useCallback(() => setRound((last) => last + 1), []);
  return { data: result.data, error: result.error, current: result.path === path, refresh };
}

/** POSTs the body once it has stopped changing, for answers that follow what is being typed. Undefined asks nothing. */
export function useAnswer<Data>(
  path: string,
  body: unknown,
  delayMs = 300,
): { data?: Data; error?: ApiError; current: boolean } {
  const key = JSON.stringify(body);
  const [result, setResult] = useState<{ key?: string; data?: Data; error?: ApiError }>({});
  useEffect(() => {
    if (body === undefined) return setResult({});
    let current = true;
    const ask = (): Promise<unknown> =>
      admin<Data>('POST', path, body).then(
        (data) => current && setResult({ key, data }),
        (error: ApiError) => {
          if (!current) return;
          // A question changes nothing, whatever became of it.
          setResult({ key, error: error.status === 0 ? new ApiError(0, 'the gateway does not answer') : error });
          if (isPassing(error)) timer = setTimeout(ask, RETRY_MS);
        },
      );
    let timer = setTimeout(ask, delayMs);
    return () => {
      current = false;
      clearTimeout(timer);
    };
  }, [path, key]);
  return { ...result, current: result.key === key };
}

/** For links and snippets that are used on another device. Undefined until the box's addresses are known. */
export function useDashboardAddress(status: Status): DashboardAddress | undefined {
  const system = usePoll<SystemFacts>('/system').data;
  return system && dashboardAddress(status, GATEWAY_URL, system.addresses);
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
