import { FrameTape, mostPacketBytes, type TapeRun } from '../../protocol/mqtt/frame-tape.ts';
import type { Publication } from './publication.ts';

/** The tapes for MQTT 3 and for MQTT 5, and the runs that the latest message began on them. */
export class Tapes {
  readonly #version3 = new FrameTape();
  readonly #version5 = new FrameTape();
  #first: Publication | undefined;
  #run3: TapeRun | undefined;
  #run5: TapeRun | undefined;

  /** A run that begins with this message at QoS 0. It must be one that does not expire. */
  runOf(publication: Publication, version5: boolean): TapeRun {
    if (this.#first !== publication) {
      this.#first = publication;
      this.#run3 = this.#run5 = undefined;
    }
    if (version5) this.#run5 ??= this.#version5.append(publication.message, publication.properties);
    else this.#run3 ??= this.#version3.append(publication.message, undefined);
    return (version5 ? this.#run5 : this.#run3) as TapeRun;
  }

  /** Sends a message to all who took the latest runs. After a no, it has gone to none of them. */
  extend({ message, properties }: Publication): boolean {
    const bytes = mostPacketBytes(message, properties);
    if (this.#run3?.takes(bytes) === false || this.#run5?.takes(bytes) === false) return false;
    if (this.#run3) this.#version3.extend(message, undefined);
    if (this.#run5) this.#version5.extend(message, properties);
    return true;
  }
}
