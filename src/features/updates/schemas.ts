// What each endpoint of this folder takes and gives.
import * as z from 'zod';
import * as shapes from './shapes.ts';

const object = z.strictObject;

export const getState = { reply: shapes.updateState };

export const beginUpload = { body: object({ bytes: z.int().describe("The bundle's size.") }), reply: shapes.upload };

export const putPiece = {
  query: object({
    offset: z
      .string()
      .regex(/^\d{1,15}$/, 'must be a whole number')
      .transform(Number)
      .describe('Where the piece belongs. A piece may be sent again.'),
  }),
  body: 'application/octet-stream',
  reply: shapes.upload,
};

export const install = { body: object({ allow_older: z.boolean().default(false) }), reply: shapes.update };
