import { onCommit } from '../../core/contracts.ts';
import { ignore } from '../../core/waiting.ts';
import type { Feature } from '../feature.ts';
import { adminEndpoints } from './admin-endpoints.ts';
import { configEndpoints } from './config-endpoints.ts';
import type { AdminServices } from './context.ts';
import { dlqEndpoints } from './dlq-endpoints.ts';
import { monitorEndpoints } from './monitor-endpoints.ts';
import { redriveJobEndpoints } from './redrive-job-endpoints.ts';

/** The monitor and admin APIs. */
export function create(services: AdminServices): Feature {
  return {
    endpoints: [
      ...monitorEndpoints(services),
      ...adminEndpoints(services),
      ...configEndpoints(services),
      ...dlqEndpoints(services),
      ...redriveJobEndpoints(services),
    ],
    prepare: async () => onCommit(ignore),
    stop: async () => {},
  };
}
