import { mkdtempSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { type GatewayOptions, GatewayProcess, type Loose } from '../../../test/support/gateway-process.ts';
import { ON_SERVER_CORE } from './processes.ts';

export interface Scenario {
  /** `area/work`. */
  name: string;
  about: string;
  /** The Debian packages that it needs. */
  packages?: string[];
  /** Runs it on a loopback of its own, which carries this much, as `tc` writes it: `100mbit`. */
  link?: string;
  run(bench: Bench): Promise<void>;
}

export type Target = { atLeast: number } | { atMost: number };

export interface Figure {
  what: string;
  value: number;
  unit: string;
  target?: Target;
  met?: boolean;
}

/** One scenario's servers and figures. */
export class Bench {
  /** How long one timed run should last. */
  readonly seconds: number;
  readonly figures: Figure[] = [];
  readonly #cleanUps: (() => unknown)[] = [];

  constructor(seconds: number) {
    this.seconds = seconds;
  }

  report(what: string, value: number, unit: string, target?: Target): void {
    const met = target && ('atLeast' in target ? value >= target.atLeast : value <= target.atMost);
    const goal = target && ('atLeast' in target ? `≥ ${target.atLeast}` : `≤ ${target.atMost}`);
    const shown = value.toLocaleString('en', { maximumSignificantDigits: 3 });
    console.log(
      `  ${what.padEnd(62)}${shown.padStart(10)} ${unit.padEnd(8)}${goal ? `${goal}: ${met ? 'met' : 'MISSED'}` : ''}`.trimEnd(),
    );
    this.figures.push({ what, value, unit, target, met });
  }

  /** Runs when the scenario ends, last first. */
  defer(cleanUp: () => unknown): void {
    this.#cleanUps.push(cleanUp);
  }

  /** On a real disk, where /tmp may be in memory and would make every flush free. */
  scratchDir(): string {
    const directory = mkdtempSync(join('/var/tmp', 'edgebridge-bench-'));
    this.defer(() => rmSync(directory, { recursive: true, force: true }));
    return directory;
  }

  /** The built gateway on the servers' core. `BENCH_NODE_ARGS=--cpu-prof` profiles it. */
  startGateway(config: Loose | string, options: GatewayOptions = {}): Promise<GatewayProcess> {
    const nodeArgs = process.env.BENCH_NODE_ARGS?.split(' ');
    const gateway = new GatewayProcess(this.scratchDir(), config, { prefix: ON_SERVER_CORE, nodeArgs, ...options });
    this.defer(() => gateway.stop());
    return gateway.start();
  }

  async cleanUp(): Promise<void> {
    for (const cleanUp of this.#cleanUps.splice(0).reverse()) await cleanUp();
  }
}
