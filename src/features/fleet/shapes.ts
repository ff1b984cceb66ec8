// What a site says of itself. A site imports only the types. Readers drop the fields of a later release.
import * as z from 'zod';

const text = z.string().max(1000);
const count = z.int().min(0);

const outcome = z.object({
  id: text.describe("The start of the order's SHA-256."),
  sequence: count,
  state: text.describe('It ends as `confirmed`, `refused`, `conflict`, `rolled_back` or `failed`.'),
  config: text.optional().describe('The SHA-256 of the pushed config.'),
  percent: count.optional(),
  cause: text.optional(),
  problems: z
    .array(z.object({ line: count.optional(), column: count.optional(), message: text }))
    .max(100)
    .optional(),
});

export const siteStatus = z.object({
  online: z.boolean(),
  version: text.optional(),
  config: text.optional().describe('The SHA-256 of the running config.'),
  health: text.optional(),
  causes: z.array(text).max(100).optional().describe('The codes of its health causes.'),
  backlog: count.optional().describe('Messages that wait for its destinations.'),
  last_update: outcome.nullish().describe('The latest config push.'),
  system_update: outcome.optional(),
  edited_locally: z.boolean().optional().describe('Its config is not the one that was last pushed.'),
  rejected: z.object({ id: text, cause: text }).optional().describe('An order that it did not act on.'),
  at: z.iso.datetime().optional().describe("When it said this, by the site's clock."),
});

const site = siteStatus.extend({ name: text, last_seen: z.iso.datetime().optional() });

export const fleetReply = z.object({ now: z.iso.datetime(), total: count, sites: z.array(site) });

export type Outcome = z.infer<typeof outcome>;
export type SiteStatus = z.infer<typeof siteStatus>;
export type Site = z.infer<typeof site>;
export type FleetReply = z.infer<typeof fleetReply>;
