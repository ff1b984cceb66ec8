import type * as z from 'zod';
import { publishFlagFields } from '../../connectors/publish-flags-schema.ts';
import type { KeyPath } from '../../connectors/spec.ts';
import { identifier } from '../../core/fields.ts';
import type { Binding } from '../../pipeline/model.ts';
import type { PartEntry, WrittenSender } from '../declared.ts';
import { isMapping, type Reader } from '../reader.ts';
import { DESTINATION_FORMS, type DestinationForm } from './destination-forms.ts';
import { declaredId, formOf, itemsOf, optionsBeside, textOf } from './forms.ts';
import { placeId, readable, variantId, webhookHost, webhookId } from './ids.ts';
import { type PartRequest, Parts } from './parts.ts';
import { findRemote, type Remote, type Remotes } from './remotes.ts';
import { implied, merged, only, type Setting, type Settings, settingsOf } from './settings.ts';
import { KEEP_FLAGS, keysBesideTo, REMOTE_TRANSPORTS } from './transports.ts';

const MAX_DESTINATIONS = 100;
const formKeys = (): string[] => [...Object.keys(DESTINATION_FORMS), 'topic', 'remote', 'webhook', 'sender'];
const EMBEDDED_BROKER = 'embedded-broker';

export interface FlowDestination extends Pick<Binding, 'address' | 'overrides'> {
  senderId: string;
  /** Its part of the ids of a flow and a binding. It outlasts a change of the address or of an option. */
  name: string;
  label: string;
  path: KeyPath;
  addressPath: KeyPath;
}

type Found = Pick<FlowDestination, 'senderId' | 'name' | 'label'> & Partial<FlowDestination>;

/** Reads each `to`, and makes the senders that they need. */
export class FlowDestinations {
  /** See `Routing.heirs`. */
  readonly #heirs = new Map<string, string>();
  readonly #reader: Reader;
  readonly #remotes: Remotes;
  readonly #declared: readonly PartEntry<WrittenSender>[];
  readonly #parts: Parts<WrittenSender>;

  constructor(reader: Reader, remotes: Remotes, declared: readonly PartEntry<WrittenSender>[]) {
    this.#reader = reader;
    this.#remotes = remotes;
    this.#declared = declared;
    this.#parts = new Parts(reader, 'sender');
    // A remote has its sender even while no flow leads to it, so its backlog outlasts them all.
    for (const remote of remotes.values())
      if (remote && remote.kind.topic !== 'address') this.#remoteSender(remote, new Map(), remote.path);
  }

  get heirs(): Record<string, string> {
    return Object.fromEntries(this.#heirs);
  }

  /** Undefined once the mistakes have been reported. */
  read(to: Setting): FlowDestination[] | undefined {
    const items = itemsOf(to);
    if (items.length === 0 || items.length > MAX_DESTINATIONS) {
      this.#reader.source.report(to.path, `expected 1 to ${MAX_DESTINATIONS} destinations`);
      return undefined;
    }
    const found = items.map((item) => this.#readOne(item));
    return found.every((one) => one !== undefined) ? found : undefined;
  }

  build(): PartEntry<WrittenSender>[] {
    return this.#parts.build();
  }

  #readOne({ value, path }: Setting): FlowDestination | undefined {
    if (!isMapping(value)) {
      this.#reader.source.report(path, value === undefined ? 'this key is required' : this.#formHint(String(value)));
      return undefined;
    }
    const settings = settingsOf(value, path);
    const form = formOf(this.#reader, settings, path, formKeys());
    const written = settings.get(form ?? '');
    const listed = DESTINATION_FORMS[form ?? '']?.several && Array.isArray(written?.value) && written.value.join(', ');
    const chosen = written && { ...written, value: listed || written.value };
    const text = chosen && textOf(this.#reader, chosen);
    if (!form || !chosen || text === undefined) return undefined;
    const found = this.#readForm(form, { ...chosen, text }, settings, path);
    return found && { address: '', addressPath: chosen.path, path, ...found };
  }

  #readForm(form: string, chosen: Setting & { text: string }, settings: Settings, path: KeyPath): Found | undefined {
    switch (form) {
      case 'topic':
        return this.#topic(chosen.text, settings, path);
      case 'webhook':
        return this.#webhook(chosen, settings, path);
      case 'remote':
        return this.#remote(chosen, settings, path);
      case 'sender':
        return this.#sender(chosen, settings);
      default:
        return this.#place(form, chosen, settings, path);
    }
  }

  #formHint(text: string): string {
    if (this.#remotes.has(text)) return `say what kind of place this is: { remote: ${text} }`;
    if (/^[^/\s]+@[^/]+$/.test(text)) return 'say what kind of place this is: { email: ADDRESS }';
    const form = /^https?:/i.test(text) ? 'webhook: URL' : text.startsWith('/') ? 'stream: PATH' : 'topic: TOPIC';
    return `say what kind of place this is, such as { ${form} }; the kinds are ${formKeys().join(', ')}`;
  }

  #place(form: string, chosen: Setting & { text: string }, settings: Settings, path: KeyPath): Found | undefined {
    const { transport, option, viaRemote } = DESTINATION_FORMS[form] as DestinationForm;
    const keys = keysBesideTo(transport);
    keys.delete(option ?? form);
    const options = optionsBeside(this.#reader, settings, viaRemote ? [form, 'via'] : [form], keys);
    const remote = viaRemote && this.#via(transport, settings.get('via'), path);
    if (viaRemote && !remote) return undefined;
    const id = `${form}:${readable(String(chosen.value).replace(/(?<=.)\/$/, ''))}`;
    const inherited = merged(remote?.settings ?? new Map(), new Map(option ? [[option, chosen]] : []));
    const request = { transport, sessionId: remote?.sessionId, path, inherited, settings: options };
    // On a remote, each set of options has a sender of its own, as it has with `remote: NAME`.
    if (!remote) this.#parts.request({ ...request, id });
    const senderId = remote ? this.#request(settings.has('via') ? `${id}:${remote.name}` : id, request) : id;
    const found = { senderId, name: id };
    return option ? { ...found, label: `${form} ${chosen.text}` } : { ...found, label: form, address: chosen.text };
  }

  #via(transport: string, via: Setting | undefined, path: KeyPath): Remote | undefined {
    const named = via ? [findRemote(this.#reader, this.#remotes, via)] : [...this.#remotes.values()];
    const fitting = named.filter((remote) => remote?.transport === transport);
    if (fitting.length === 1) return fitting[0];
    const example = `NAME: { url: "${REMOTE_TRANSPORTS[transport]?.schemes[0]}://HOST" }`;
    const fix = fitting.length > 1 ? 'choose one with via: NAME' : `add one under remotes, as ${example}`;
    if (!named.includes(undefined)) this.#reader.source.report(path, `this needs one ${transport} remote; ${fix}`);
    return undefined;
  }

  #topic(address: string, settings: Settings, path: KeyPath): Found {
    const options = optionsBeside(this.#reader, settings, ['topic'], keysBesideTo('broker'));
    const inherited = implied(KEEP_FLAGS, path);
    this.#parts.request({ id: EMBEDDED_BROKER, transport: 'broker', path, inherited, settings: new Map() });
    return { senderId: EMBEDDED_BROKER, name: 'topic', label: 'topic', address, overrides: this.#overrides(options) };
  }

  #webhook(url: Setting, settings: Settings, path: KeyPath): Found | undefined {
    const options = optionsBeside(this.#reader, settings, ['webhook', 'id'], keysBesideTo('webhook'));
    const written = settings.get('id');
    const id = written && this.#reader.parse(identifier(), written.value, written.path);
    const host = webhookHost(String(url.value));
    const request = { transport: 'webhook', path, inherited: new Map([['url', url]]), settings: options };
    const label = `webhook ${host}`;
    if (id === undefined)
      return { senderId: this.#request(webhookId(String(url.value)), request), name: `webhook:${host}`, label };
    this.#parts.request({ ...request, id, settings: merged(request.inherited, options) });
    return { senderId: id, name: id, label };
  }

  #sender(chosen: Setting, settings: Settings): Found | undefined {
    optionsBeside(this.#reader, settings, ['sender', 'topic'], new Map());
    const id = declaredId(this.#reader, chosen, 'sender', this.#declared);
    const topic = settings.get('topic');
    const address = topic ? textOf(this.#reader, topic) : '';
    if (id === undefined || address === undefined) return undefined;
    return { senderId: id, name: id, label: `sender ${id}`, address, addressPath: (topic ?? chosen).path };
  }

  #remote(chosen: Setting, settings: Settings, path: KeyPath): Found | undefined {
    const remote = findRemote(this.#reader, this.#remotes, chosen);
    if (!remote) return undefined;
    const { name, transport, kind } = remote;
    const ownKeys = kind.topic === 'none' ? ['remote'] : ['remote', 'topic'];
    const options = optionsBeside(this.#reader, settings, ownKeys, keysBesideTo(transport), remote);
    const found = { name, label: `remote ${name}` };
    if (kind.topic === 'none') return { ...found, senderId: this.#remoteSender(remote, options, path) };

    const topic = settings.get('topic') ?? { value: undefined, path: [...path, 'topic'] };
    const unsaid = topic.value === undefined && kind.topic === 'optional';
    const bySubject = transport !== 'mqtt' && !merged(remote.settings, options).has('routing_key');
    const address = unsaid ? (bySubject ? '{subject}' : '') : textOf(this.#reader, topic);
    if (address === undefined) return undefined;
    if (kind.topic === 'address') {
      if (/[{}]/.test(address))
        this.#reader.source.report(
          topic.path,
          `an ${transport} remote has a link to each topic, so it takes no {placeholder}`,
        );
      return { ...found, senderId: this.#remoteSender(remote, merged(options, new Map([['address', topic]])), path) };
    }
    // These travel with each message, so flows that differ in them still share the remote's outbox.
    const travels = (key: string): boolean =>
      transport === 'mqtt' && Object.hasOwn(KEEP_FLAGS, key) && remote.settings.get(key)?.value === 'source';
    const senderId = this.#remoteSender(
      remote,
      only(options, (key) => !travels(key)),
      path,
    );
    return { ...found, senderId, address, addressPath: topic.path, overrides: this.#overrides(only(options, travels)) };
  }

  #remoteSender(
    { name, transport, sessionId, settings: inherited }: Remote,
    settings: Settings,
    path: KeyPath,
  ): string {
    return this.#request(name, { transport, sessionId, path, inherited, settings });
  }

  /** Returns the sender's id. */
  #request(name: string, request: Omit<PartRequest, 'id'>): string {
    const placeKeys = REMOTE_TRANSPORTS[request.transport]?.placeKeys ?? [];
    const place = placeId(name, request.settings, placeKeys);
    const id = variantId(place, request.settings, placeKeys);
    this.#parts.request({ ...request, id });
    if (id <= (this.#heirs.get(place) ?? id)) this.#heirs.set(place, id);
    return id;
  }

  #overrides(options: Settings): Binding['overrides'] {
    const read = <T>(key: string, schema: z.ZodType<T | 'source'>): T | undefined => {
      const setting = options.get(key);
      const value = setting && this.#reader.parse(schema, setting.value, setting.path);
      return value === 'source' ? undefined : value;
    };
    const qos = read('qos', publishFlagFields.qos);
    const retained = read('retain', publishFlagFields.retain);
    if (qos === undefined && retained === undefined) return undefined;
    return { ...(qos !== undefined && { qos }), ...(retained !== undefined && { retained }) };
  }
}
