import { readdirSync } from 'node:fs';
import { dirname, isAbsolute, join, resolve } from 'node:path';
import { describeError, OperatorError } from '../../core/errors.ts';
import { readSmallTextFile } from '../../platform/configured-file.ts';
import { suggestion } from '../reader.ts';
import { Block, type Line, leave, refuse } from './block.ts';
import { ALIASES, BRIDGE_OPTIONS, GLOBAL_OPTIONS, LISTENER_OPTIONS, SECURITY_OPTIONS } from './options.ts';

const PLUGIN_OPTION = /^(auth|plugin)_opt_/;
const KNOWN = [
  'listener',
  'connection',
  ...GLOBAL_OPTIONS,
  ...LISTENER_OPTIONS,
  ...SECURITY_OPTIONS,
  ...BRIDGE_OPTIONS,
];

const readText = (path: string): string => new TextDecoder().decode(readSmallTextFile(path));

/** Mosquitto's order: by letter, and for one letter its capital first. */
const sortKey = (name: string): string => [...name].map((letter) => letter.toUpperCase() + letter).join('');

/** mosquitto.conf and the files that it includes, sorted into blocks as Mosquitto does. */
export class MosquittoConf {
  readonly lines: Line[] = [];
  readonly global = new Block();
  /** It listens only if it has `port` or `bind_address`, or is the only one. */
  readonly defaultListener = new Block();
  readonly listeners: Block[] = [];
  readonly bridges: Block[] = [];
  readonly #folder: string;
  readonly #root: string;

  /** `root` is where the absolute paths in the file start, if it was copied from another machine. */
  constructor(file: string, root = '/') {
    this.#folder = dirname(resolve(file));
    this.#root = resolve(root);
    let text: string;
    try {
      text = readText(file);
    } catch (error) {
      throw new OperatorError(`cannot read Mosquitto's config: ${describeError(error)}`, { exitCode: 2 });
    }
    this.#parse(file, text, true);
  }

  /** The block that has a listener's `password_file`, `acl_file` and `allow_anonymous`. */
  securityOf(listener: Block): Block {
    return this.global.isOn('per_listener_settings') ? listener : this.global;
  }

  pathIn({ value }: Line): string {
    return isAbsolute(value) ? join(this.#root, value) : resolve(this.#folder, value);
  }

  readFileIn(line: Line): string {
    return this.#open(line, readText);
  }

  #open<T>(line: Line, open: (path: string) => T): T {
    try {
      return open(this.pathIn(line));
    } catch (error) {
      const denied = (error as NodeJS.ErrnoException).code === 'EACCES';
      const advice = denied ? 'run this with sudo' : 'for files copied from another machine, give --root FOLDER';
      refuse(line, `${describeError(error)}; ${advice}`);
    }
  }

  #parse(file: string, text: string, isMain: boolean): void {
    let listener = this.defaultListener;
    let bridge: Block | undefined;
    for (const [index, written] of text.split(/\r\n?|\n/).entries()) {
      const [, word, value = ''] = /^([^#\s]\S*)\s*(.*)$/s.exec(written.trim()) ?? [];
      if (!word) continue;
      const key = ALIASES.get(word.toLowerCase()) ?? word.toLowerCase();
      const line: Line = { file, number: index + 1, key, value };
      this.lines.push(line);
      if (key === 'listener') {
        listener = new Block();
        this.listeners.push(listener);
      } else if (key === 'connection') {
        bridge = new Block();
        this.bridges.push(bridge);
      }
      this.#blockOf(line, listener, bridge).lines.push(line);
      if (value === '') refuse(line, 'this option has no value');
      if (key !== 'include_dir') continue;
      if (isMain) this.#include(line);
      else leave(line, 'Mosquitto ignores it in an included file');
    }
  }

  #blockOf(line: Line, listener: Block, bridge: Block | undefined): Block {
    const { key } = line;
    if (key === 'port' || key === 'bind_address') return this.defaultListener;
    if (key === 'listener' || LISTENER_OPTIONS.has(key)) return listener;
    if (SECURITY_OPTIONS.has(key) || PLUGIN_OPTION.test(key)) return this.securityOf(listener);
    if (key === 'connection' || BRIDGE_OPTIONS.has(key))
      return bridge ?? refuse(line, 'a connection line must come first');
    if (GLOBAL_OPTIONS.has(key)) return this.global;
    // It might restrict access, so it is not passed over. It is not quoted, since a stray line may be a password.
    const fix = suggestion(key, KNOWN) || '; if the site can do without it, put a # before it';
    refuse({ ...line, key: 'unknown option' }, `Mosquitto 2.0 has none of this name${fix}`);
  }

  #include(line: Line): void {
    line.carried = true;
    const names = this.#open(line, (folder) => readdirSync(folder)).filter((name) => /.\.conf$/.test(name));
    for (const name of names.sort((a, b) => (sortKey(a) < sortKey(b) ? -1 : 1))) {
      const text = this.#open(line, (folder) => readText(join(folder, name)));
      this.#parse(join(this.pathIn(line), name), text, false);
    }
  }
}
