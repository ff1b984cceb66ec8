// What the boards' API answers, for the browser's code too.
import type { FiringAlert } from '../../alert-access.ts';
import type { Topics } from '../shapes.ts';

/** On a board's stream, a message on this subject holds the alerts that its tiles now show. */
export const BOARD_ALERTS = '$board/alerts';

/** A command that has not reached the gateway this long after its ticket was given is refused. */
export const TICKET_MS = 3000;

export const CONTROL_KINDS = ['switch', 'button', 'setpoint'] as const;

/** What a control publishes. A wall link never sees it. */
export interface Command {
  topic: string;
  /** A button's or a set point's, where `{value}` stands for the number. */
  payload?: string | undefined;
  on?: string | undefined;
  off?: string | undefined;
}

export interface Tile {
  /** The gateway gives one to a tile that has none. */
  id?: string | undefined;
  /** Where the device reports. Only a button may have none. */
  subject: string;
  /** A payload path, such as `$` or `$.value`. */
  field: string;
  kind: 'chart' | 'value' | (typeof CONTROL_KINDS)[number];
  label: string;
  unit: string;
  /** 0: judged from how often the sensor usually reports. */
  stale_after_ms: number;
  /** How far back its chart goes. Absent: six hours. */
  span_ms?: number | undefined;
  command?: Command | undefined;
  /** What a switch's device reports in each position. */
  states?: { on: string; off: string } | undefined;
  /** What a set point may be set to. */
  range?: { min: number; max: number; step: number } | undefined;
}

export interface BoardContent {
  name: string;
  tiles: Tile[];
  /** Whether its wall link may send its tiles' commands. */
  control?: boolean | undefined;
}

export interface Board extends BoardContent {
  id: string;
  key: string;
  /** Rises with each change. */
  version: number;
}

export type TileAlert = Pick<FiringAlert, 'alert' | 'subject' | 'field' | 'message'>;

/** All that a board's key may read. */
export interface BoardData extends BoardContent, Topics {
  version: number;
  alerts: TileAlert[];
}

export interface CommandRecord {
  board: string;
  tile: string;
  topic: string;
  payload: string;
  by: 'admin' | 'wall link';
  address: string;
}

export const showsAlert = ({ subject, field }: Tile, alert: TileAlert): boolean =>
  alert.subject === subject && (alert.field ?? field) === field;
