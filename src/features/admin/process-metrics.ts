import type { IntervalHistogram } from 'node:perf_hooks';
import type { Metrics } from '../../core/metrics.ts';

const SAMPLE_INTERVAL_MS = 100;
/** Sampling wakes the process, so it ends when the scrapes do. */
const KEEP_SAMPLING_MS = 10 * 60_000;

/** How late timers fired between the last two scrapes. */
export class LoopDelay {
  #histogram: IntervalHistogram | undefined;
  #stop: NodeJS.Timeout | undefined;
  #seconds = { p50: 0, p99: 0, max: 0 };

  constructor(metrics: Metrics) {
    for (const stat of ['p50', 'p99', 'max'] as const) {
      const help = 'How late the event loop ran timers since the previous scrape.';
      metrics.gauge('event_loop_delay_seconds', help, () => this.#seconds[stat], { stat });
    }
  }

  /** Call before each scrape. */
  async sample(): Promise<void> {
    const { monitorEventLoopDelay } = await import('node:perf_hooks');
    this.#histogram ??= monitorEventLoopDelay({ resolution: SAMPLE_INTERVAL_MS });
    const histogram = this.#histogram;
    // The histogram holds whole intervals, of which only the excess is delay.
    const late = (nanoseconds: number): number => Math.max(0, nanoseconds - SAMPLE_INTERVAL_MS * 1e6) / 1e9;
    if (histogram.count > 0) {
      const [p50, p99] = [histogram.percentile(50), histogram.percentile(99)];
      this.#seconds = { p50: late(p50), p99: late(p99), max: late(histogram.max) };
      histogram.reset();
    }
    histogram.enable();
    clearTimeout(this.#stop);
    this.#stop = setTimeout(() => {
      histogram.disable();
      this.#histogram = undefined;
    }, KEEP_SAMPLING_MS).unref();
  }
}

export function registerProcessMetrics(metrics: Metrics, version: string): void {
  metrics.gauge('build_info', 'Always 1; the labels name the versions.', () => 1, { version, node: process.version });
  metrics.gauge('process_uptime_seconds', 'Time since the process started.', process.uptime);
  metrics.gauge('process_resident_bytes', 'Resident memory.', process.memoryUsage.rss);
  metrics.gauge('process_heap_bytes', 'JavaScript heap in use.', () => process.memoryUsage().heapUsed);
  metrics.gauge('process_cpu_seconds', 'Processor time used since the start, user and system.', () => {
    const { user, system } = process.cpuUsage();
    return (user + system) / 1e6;
  });
}
