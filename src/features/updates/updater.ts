import { randomUUID } from 'node:crypto';
import { existsSync } from 'node:fs';
import { appendFile, readFile, rm, statfs, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { formatBytes } from '../../core/display.ts';
import { describeError } from '../../core/errors.ts';
import { SerialQueue } from '../../core/serial-queue.ts';
import { ignore } from '../../core/waiting.ts';
import { HttpError } from '../../http/endpoint.ts';
import { OWNER_ONLY, replaceFile } from '../../platform/files.ts';
import type { InstallOptions, SystemUpdates } from '../system-updates.ts';
import { BUNDLE_FILE, type InstallRequest, REQUEST_FILE } from './installer-files.ts';
import { describeUpdate, isUnderWay } from './progress.ts';
import type { SystemState, Update, UpdateState, Upload } from './shapes.ts';

const MAX_BUNDLE_BYTES = 1 << 30;
/** What an upload leaves free, so that the store never fills the card because of one. */
const SPARE_BYTES = 64 << 20;
const ABANDONED_AFTER_MS = 60 * 60_000;
const INSTALLER_ANSWERS_WITHIN_MS = 5 * 60_000;

/** Takes a bundle and hands it to the image's installer, which checks it, installs it and restarts the box. */
export class Updater implements SystemUpdates {
  readonly #systemStateFile: string;
  readonly #directory: string;
  readonly #bundleFile: string;
  readonly #turns = new SerialQueue();
  #upload: Upload | undefined;
  #abandonTimer: NodeJS.Timeout | undefined;
  /** The last request, until the installer reports on it. */
  #requested: { update: Update; deadline: number } | undefined;

  constructor(systemStateFile: string, stateDirectory: string) {
    this.#systemStateFile = systemStateFile;
    this.#directory = stateDirectory;
    this.#bundleFile = join(stateDirectory, BUNDLE_FILE);
  }

  async state(): Promise<UpdateState> {
    const system = await this.#readSystemState();
    if (system.update?.id === this.#requested?.update.id) this.#requested = undefined;
    const upload = existsSync(this.#bundleFile) ? this.#upload : undefined;
    return { ...system, update: this.#unanswered() ?? system.update, upload };
  }

  async installFrom(source: AsyncIterable<Uint8Array>, { bytes, allowOlder = false }: InstallOptions): Promise<Update> {
    let { id, received } = await this.beginUpload(bytes);
    try {
      for await (const piece of source) ({ received } = await this.putPiece(id, received, piece));
      return await this.install(id, allowOlder);
    } catch (error) {
      await this.#turns.run(() => (this.#upload?.id === id ? this.#removeUpload() : undefined));
      throw error;
    }
  }

  /** Takes the place of any upload before it. */
  beginUpload(bytes: number): Promise<Upload> {
    return this.#turns.run(async () => {
      if (bytes < 1) throw new HttpError(400, 'the bundle is empty');
      if (bytes > MAX_BUNDLE_BYTES) {
        throw new HttpError(413, `a bundle has ${formatBytes(MAX_BUNDLE_BYTES)} at most. Choose the .raucb file`);
      }
      await this.#refuseIfBusy();
      await this.#removeUpload();
      const { bavail, bsize } = await statfs(this.#directory);
      if (bavail * bsize < bytes + SPARE_BYTES) {
        const [needed, free] = [bytes + SPARE_BYTES, bavail * bsize].map(formatBytes);
        throw new HttpError(507, `the update needs ${needed} on the card, and ${free} is free`);
      }
      await this.#write(() => writeFile(this.#bundleFile, '', { mode: OWNER_ONLY }));
      this.#abandonTimer = setTimeout(() => this.discardUpload().catch(ignore), ABANDONED_AFTER_MS).unref();
      this.#upload = { id: randomUUID(), bytes, received: 0 };
      return this.#upload;
    });
  }

  putPiece(id: string, offset: number, piece: Uint8Array): Promise<Upload> {
    return this.#turns.run(async () => {
      const upload = this.#uploadOf(id);
      const end = offset + piece.length;
      if (offset > upload.received) throw new HttpError(409, `the next piece starts at offset ${upload.received}`);
      if (end > upload.bytes) throw new HttpError(400, `the bundle was said to have ${upload.bytes} bytes`);
      if (end <= upload.received) return upload;
      await this.#write(() => appendFile(this.#bundleFile, piece.subarray(upload.received - offset)));
      this.#abandonTimer?.refresh();
      this.#upload = { ...upload, received: end };
      return this.#upload;
    });
  }

  install(uploadId: string, allowOlder: boolean): Promise<Update> {
    return this.#turns.run(async () => {
      await this.#refuseIfBusy();
      const { received, bytes } = this.#uploadOf(uploadId);
      if (received < bytes) throw new HttpError(409, `only ${received} of the bundle's ${bytes} bytes have arrived`);
      const request: InstallRequest = { id: randomUUID(), allow_older: allowOlder };
      await this.#write(() => replaceFile(join(this.#directory, REQUEST_FILE), JSON.stringify(request)));
      const update: Update = { id: request.id, stage: 'checking', at: new Date().toISOString() };
      this.#requested = { update, deadline: performance.now() + INSTALLER_ANSWERS_WITHIN_MS };
      return update;
    });
  }

  discardUpload(): Promise<void> {
    return this.#turns.run(() => this.#removeUpload());
  }

  async #readSystemState(): Promise<SystemState> {
    try {
      return JSON.parse(await readFile(this.#systemStateFile, 'utf8'));
    } catch (error) {
      throw new HttpError(503, `the system's state is unknown: ${describeError(error)}`);
    }
  }

  #unanswered(): Update | undefined {
    if (!this.#requested) return undefined;
    const { update, deadline } = this.#requested;
    return performance.now() < deadline ? update : { ...update, stage: 'failed', cause: 'the installer did not start' };
  }

  async #refuseIfBusy(): Promise<void> {
    const { update } = await this.state();
    if (update && isUnderWay(update)) throw new HttpError(409, `an update is under way. ${describeUpdate(update)}`);
  }

  #uploadOf(id: string): Upload {
    if (this.#upload?.id === id && existsSync(this.#bundleFile)) return this.#upload;
    throw new HttpError(404, 'that upload has ended, or another took its place. Send the bundle again');
  }

  async #write(write: () => Promise<void>): Promise<void> {
    try {
      await write();
    } catch (error) {
      await this.#removeUpload().catch(ignore);
      throw new HttpError(507, `cannot write the bundle to the card: ${describeError(error)}`);
    }
  }

  async #removeUpload(): Promise<void> {
    clearTimeout(this.#abandonTimer);
    this.#upload = undefined;
    if (existsSync(this.#bundleFile)) await rm(this.#bundleFile, { force: true });
  }
}
