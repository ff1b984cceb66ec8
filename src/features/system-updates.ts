import type { Update, UpdateState } from './updates/shapes.ts';

export type { Update, UpdateState };

export interface InstallOptions {
  /** The bundle's size. */
  bytes: number;
  allowOlder?: boolean;
}

/** Updates of the appliance image, for a feature that gets bundles in a way of its own. */
export interface SystemUpdates {
  /** Both slots, the bytes received so far, and the stage of the update. An update keeps its id through the restart. */
  state(): Promise<UpdateState>;
  /**
   * Resolves once the installer has the whole bundle. `state` shows the progress before that, and the outcome after.
   * Rejects with the cause if the source fails, the card has no room or another update is under way.
   */
  installFrom(source: AsyncIterable<Uint8Array>, options: InstallOptions): Promise<Update>;
}
