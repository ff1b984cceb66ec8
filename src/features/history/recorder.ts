import type { Message } from '../../core/message.ts';
import type { Counter } from '../../core/metrics.ts';
import { type Layout, readValues, type Values } from '../../match/readings.ts';
import { matchesTopic } from '../../match/topic.ts';
import { END_OF_TIME } from '../../readings/series.ts';
import type { Archive } from './archive.ts';
import { MAX_SERIES, MAX_SUBJECT_LENGTH } from './catalog.ts';
import { CARRIED, FINAL } from './rows.ts';
import type { Series } from './series.ts';

/** Where Home Assistant, Tasmota, ESPHome, Zigbee2MQTT and Homie describe devices, as opposed to reporting for them. */
const DESCRIPTIONS = [
  /^homeassistant\/.+\/config$/,
  /^(tasmota\/discovery|esphome\/discover)\//,
  /\/bridge\/(info|devices|groups|definitions|extensions|converters|logging|log|config|re(quest|sponse)\/.*)$/,
  /\/\$(?!state$|stats\/|target$)/,
];
/** Home Assistant's discovery under a prefix of the user's own. */
const DISCOVERY_KEY = /"(uniq_id|unique_id|\w+_topic|(stat|cmd|avty)_t)"\s*:/;
/** What a fleet's sites say of themselves, at a dozen series each. A fleet of vans may use such topics for readings. */
const SITE_TOPIC = /^fleet\/[^/]+\/(status|report)$/;
const SITE_STATUS = /^\{"online":(false\}$|true,"version":"[^"]*","config":")/;

function describesDevice({ subject, payload }: Message): boolean {
  if (SITE_TOPIC.test(subject)) return SITE_STATUS.test(payload.toString('latin1', 0, 128));
  if (DESCRIPTIONS.some((pattern) => pattern.test(subject))) return true;
  return subject.endsWith('/config') && DISCOVERY_KEY.test(payload.toString('latin1', 0, 8192));
}

const values: Values = [];

/** What is known of a subject, so that its next message is quick. */
interface Source {
  layout: Layout | undefined;
  /** The series of each of the layout's fields, once it has had a reading. */
  series: (Series | undefined)[];
}

export interface Losses {
  /** Readings for which no series could be made. */
  overLimit: Counter;
  /** Readings for which there was no room in memory. */
  unstored: Counter;
}

/** Turns messages into readings. */
export class Recorder {
  /** Why a series was last refused. */
  refusal: string | undefined;
  readonly #archive: Archive;
  readonly #recorded: Counter;
  readonly #losses: Losses;
  /** Null for a subject that is not recorded. */
  readonly #sources = new Map<string, Source | null>();
  #topics: readonly string[] = [];
  #removals = 0;

  constructor(archive: Archive, recorded: Counter, losses: Losses) {
    this.#archive = archive;
    this.#recorded = recorded;
    this.#losses = losses;
  }

  setTopics(topics: readonly string[]): void {
    this.#topics = topics;
    this.#sources.clear();
  }

  /** `receivedHere` tells that its time is this gateway's, so that it cannot be a repeat. */
  take(message: Message, receivedHere: boolean): void {
    const archive = this.#archive;
    if (message.deletes) {
      for (const series of archive.catalog.bySubject.get(message.subject) ?? []) archive.clearLatest(series);
      return;
    }
    const source = this.#sourceOf(message);
    const time = Math.floor(message.receivedAt);
    if (!source || !(time >= 0 && time < END_OF_TIME)) return;
    // A state that repeats is then not decoded again.
    for (let slot = 0; slot < source.series.length; slot++) values[slot] = source.series[slot]?.word;
    const layout = readValues(message.payload, values, source.layout);
    if (layout !== source.layout) {
      source.layout = layout;
      source.series = layout.fields.map(() => undefined);
    }
    const origin = message.timeProvisional ? archive.provisionalOrigin : receivedHere ? FINAL : CARRIED;
    // An outside broker sends what it retains again at each connection.
    const isReplay = message.ageUnknown && message.retained;
    for (let slot = 0; slot < layout.fields.length; slot++) {
      const value = values[slot];
      if (value === undefined || value === null || Number.isNaN(value)) continue;
      const series = source.series[slot] ?? this.#seriesOf(message.subject, source, slot);
      if (!series || (isReplay && series.value === value)) continue;
      if (archive.add(series, time, value, origin)) this.#recorded.value++;
      else this.#losses.unstored.value++;
      if (message.ageUnknown) series.ageUnknown = true;
    }
  }

  #sourceOf(message: Message): Source | null {
    const { subject } = message;
    if (this.#removals !== this.#archive.catalog.removals) {
      this.#removals = this.#archive.catalog.removals;
      this.#sources.clear();
      this.refusal = undefined;
    }
    const known = this.#sources.get(subject);
    if (known !== undefined) return known;
    const wanted = this.#topics.some((filter) => matchesTopic(filter, subject)) && !describesDevice(message);
    const source = wanted ? { layout: undefined, series: [] } : null;
    if (this.#sources.size >= MAX_SERIES) this.#sources.clear();
    if (subject.length <= MAX_SUBJECT_LENGTH) this.#sources.set(subject, source);
    return source;
  }

  #seriesOf(subject: string, source: Source, slot: number): Series | undefined {
    const { catalog } = this.#archive;
    const series = catalog.findOrAdd(subject, source.layout?.fields[slot] as string);
    source.series[slot] = series;
    if (series) return series;
    this.refusal = catalog.refusal(subject);
    this.#losses.overLimit.value++;
    return undefined;
  }
}
