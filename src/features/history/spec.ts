import * as z from 'zod';
import { apiKey, byteSize, checked, duration } from '../../core/fields.ts';
import { topicFilterProblem } from '../../match/topic.ts';
import type { FeatureSpec } from '../feature.ts';

const CENTURY_MS = 36_500 * 8.64e7;

const schema = z
  .strictObject({
    topics: z.array(checked(topicFilterProblem)).default(['#']).describe('The topic filters whose readings are kept.'),
    keep: duration({ min: 1000, max: CENTURY_MS })
      .prefault('400d')
      .describe('How long each reading is kept. After that, only hourly summaries are.'),
    max_size: byteSize({ min: 256 << 10, max: 60 * 2 ** 30 })
      .optional()
      .describe('The most disk that history takes. Unset: a quarter of the disk, up to 4 GiB.'),
    api_key: apiKey().optional().describe('Lets a program such as Grafana read history, as the admin key always does.'),
  })
  .describe('Readings are kept on the box if this section is present.');

export type HistoryConfig = z.output<typeof schema>;

export const spec: FeatureSpec = { schema };
