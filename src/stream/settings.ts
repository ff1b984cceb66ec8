import type { Access } from '../http/endpoint.ts';

const MIB = 1024 * 1024;

export interface StreamSettings {
  /** Where the stream has a path of its own. */
  readonly path?: string;
  readonly access: Access;
  readonly heartbeat_interval: number;
  readonly write_timeout: number;
  readonly max_clients: number;
  readonly compress: boolean;
  /** Absent: a share of what all streams may use. */
  readonly replay_buffer_size?: number | undefined;
  readonly snapshot_max_subjects: number;
  readonly snapshot_max_size: number;
}

export const DEFAULT_STREAM_SETTINGS = {
  heartbeat_interval: 30_000,
  write_timeout: 15_000,
  max_clients: 10_000,
  compress: true,
  snapshot_max_subjects: 10_000,
  snapshot_max_size: 8 * MIB,
} as const;

/** Even a quiet stream fills its ring in time, so many streams share a total that a small Pi can spare. */
export function defaultReplayBytes(streams: number): number {
  return Math.max(MIB / 32, Math.min(8 * MIB, Math.floor((32 * MIB) / streams)));
}
