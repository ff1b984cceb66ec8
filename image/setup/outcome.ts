// What this boot's set-up leaves for the report.
import { RUN, STATE } from './box.ts';
import type { Mistake } from './setup-file.ts';
import type { WifiWish } from './wifi-fault.ts';

export const OUTCOME = `${RUN}/outcome.json`;
export const DATA_PARTITION = `${RUN}/data-partition`;
export const LOGIN_CODE = `${STATE}/login-code`;

/** It holds no secret. */
export interface Outcome {
  hostname: string;
  wifi?: WifiWish;
  /** The host key's fingerprint, when SSH is on. */
  ssh?: string;
  dataPartition: string;
  mistakes: Mistake[];
}
