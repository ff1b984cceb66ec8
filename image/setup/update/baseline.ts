// A new system must do what the one before it did. What was already broken is not held against it.
import type { Status } from '../../../src/features/admin/shapes.ts';
import type { Box } from '../box.ts';
import { networkAddresses } from '../network.ts';

/** Other causes, such as a full card, come and go whatever system runs. */
const SYSTEM_FAULTS = ['config_refused', 'routing_stuck', 'store_read_only', 'store_set_aside', 'store_unavailable'];

export interface Baseline {
  causes: string[];
  /** The sessions, receivers and senders that were connected. */
  links: string[];
  /** The network devices that a router had answered. */
  devices: string[];
}

export const NO_BASELINE: Baseline = { causes: [], links: [], devices: [] };

const linkName = ({ kind, id }: Status['parts'][number]): string => `${kind} ${id}`;

function routedDevices(box: Box): string[] {
  return networkAddresses(box).flatMap(({ device, isRouted }) => (isRouted ? device : []));
}

export function takeBaseline(box: Box): Baseline {
  const status = box.gatewayStatus();
  return {
    causes: status?.health.causes.map(({ code }) => code) ?? [],
    links: status?.parts.filter(({ state }) => state === 'up').map(linkName) ?? [],
    devices: routedDevices(box),
  };
}

/** The first thing that worked then and does not now. */
export function findRegression(box: Box, before: Baseline): string | undefined {
  const devices = routedDevices(box);
  const lost = before.devices.find((device) => !devices.includes(device));
  if (lost) return `${lost} got no address`;
  const status = box.gatewayStatus();
  if (!status) return 'the gateway does not answer';
  const fault = status.health.causes.find(({ code }) => SYSTEM_FAULTS.includes(code) && !before.causes.includes(code));
  if (fault) return fault.message;
  const link = status.parts.find((part) => part.state !== 'up' && before.links.includes(linkName(part)));
  return link && `${linkName(link)} no longer connects${link.cause ? `: ${link.cause}` : ''}`;
}
