// What each endpoint of this folder takes and gives.
import * as z from 'zod';
import { fleetReply } from './shapes.ts';

export const listSites = {
  query: z.strictObject({
    limit: z.coerce.number().int().min(0).optional().describe('The most sites to list. Default: all.'),
  }),
  reply: fleetReply,
};
