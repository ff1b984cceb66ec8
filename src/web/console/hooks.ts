import { useCallback, useEffect, useLayoutEffect, useRef, useState } from 'preact/hooks';
import type { Status, SystemFacts } from '../../features/admin/shapes.ts';
import { type DashboardAddress, dashboardAddress } from './addresses.ts';
import { ADMIN, ApiError, call, GATEWAY_URL, isPassing } from './api.ts';

const RETRY_MS = 1000;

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
  /** Resolves once it has been asked again, so that an action can stay busy until the page shows its result. */
  refresh(): Promise<void>;
}

/**
 * GETs a path now, again after each interval if one is given, and whenever `edition` changes. It keeps asking while
 * the gateway is away. A path that starts with a slash is below the admin API.
 */
export function usePoll<Data>(path: string, intervalMs?: number, edition?: string): Polled<Data> {
  const [result, setResult] = useState<{ path?: string; data?: Data; error?: ApiError }>({});
  const [round, setRound] = useState(0);
  const waiting = useRef<(() => void)[] | undefined>([]);
  const release = (): void => {
    for (const resolve of waiting.current?.splice(0) ?? []) resolve();
  };
  useLayoutEffect(() => {
    let current = true;
    let abort: AbortController;
    let timer: ReturnType<typeof setTimeout>;
    const again = (ms: number | undefined): void => {
      if (ms) timer = setTimeout(() => (document.hidden ? again(ms) : load()), ms);
    };
    function failed(error: ApiError): void {
      // That the gateway is away does not undo its refusal, such as that of a login that has ended.
      setResult((last) => (last.error && !isPassing(last.error) && isPassing(error) ? last : { ...last, error }));
      again(isPassing(error) ? RETRY_MS : intervalMs);
    }
    async function load(): Promise<void> {
      abort = new AbortController();
      try {
        const data = await call<Data>('GET', path.startsWith('/') ? ADMIN + path : path, undefined, abort);
        if (!current) return;
        setResult({ path, data });
        again(intervalMs);
      } catch (error) {
        if (!current) return;
        failed(error as ApiError);
      }
      release();
    }
    void load();
    return () => {
      current = false;
      abort.abort();
      clearTimeout(timer);
    };
  }, [path, intervalMs, edition, round]);
  useLayoutEffect(
    () => () => {
      release();
      waiting.current = undefined;
    },
    [],
  );
  const refresh = useCallback(() => {
    setRound((last) => last + 1);
    return new Promise<void>((resolve) => (waiting.current ? waiting.current.push(resolve) : resolve()));
  }, []);
  return { data: result.data, error: result.error, current: result.path === path, refresh };
}

export async function refreshAll(...polls: Pick<Polled<unknown>, 'refresh'>[]): Promise<void> {
  await Promise.all(polls.map(({ refresh }) => refresh()));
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
    let abort: AbortController | undefined;
    function ask(): void {
      abort = new AbortController();
      call<Data>('POST', ADMIN + path, body, abort).then(
        (data) => current && setResult({ key, data }),
        (error: ApiError) => {
          if (!current) return;
          // A question changes nothing, whatever became of it.
          setResult({ key, error: error.status === 0 ? new ApiError(0, 'the gateway does not answer') : error });
          if (isPassing(error)) timer = setTimeout(ask, RETRY_MS);
        },
      );
    }
    let timer = setTimeout(ask, delayMs);
    return () => {
      current = false;
      abort?.abort();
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
