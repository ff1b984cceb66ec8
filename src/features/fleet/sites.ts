import { parsePayload } from '../../core/json.ts';
import { type Site, type SiteStatus, siteStatus } from './shapes.ts';
import { siteNameProblem } from './topics.ts';

const STATUS_TOPIC = /^fleet\/([^/]+)\/(status|report)$/;
const MAX_STATUS_BYTES = 64 << 10;

interface Heard {
  said: SiteStatus;
  /** By the centre's clock, if that is known. */
  at: number | undefined;
}

/** The fleet, as its retained messages tell it. */
export class Sites {
  readonly #heard = new Map<string, { status?: Heard; report?: Heard }>();

  /** Returns the site's name. Whatever is not a status is passed over, since any site may publish anything. */
  hear(topic: string, payload: Buffer, at?: number): string | undefined {
    const [, name, leaf] = STATUS_TOPIC.exec(topic) ?? [];
    if (name === undefined || siteNameProblem(name) || payload.length > MAX_STATUS_BYTES) return undefined;
    const { data: said } = siteStatus.safeParse(parsePayload(payload));
    this.#heard.set(name, { ...this.#heard.get(name), [leaf as string]: said && { said, at } });
    return name;
  }

  get(name: string): Site | undefined {
    const { status, report } = this.#heard.get(name) ?? {};
    if (!status) return undefined;
    const said = status.said.online ? status.said : { ...report?.said, ...status.said };
    return { name, ...said, last_seen: status.at === undefined ? said.at : new Date(status.at).toISOString() };
  }

  /** Those whose report has more to say than their status. */
  offline(): string[] {
    return [...this.#heard].flatMap(([name, { status }]) => (status?.said.online === false ? name : []));
  }

  /** By name, with `site-9` before `site-10`. */
  all(): Site[] {
    const names = [...this.#heard.keys()].sort(new Intl.Collator('en', { numeric: true }).compare);
    return names.flatMap((name) => this.get(name) ?? []);
  }
}
