import { schemasIn } from '../../http/validated.ts';
import type { Services } from '../services.ts';

export type ConsoleServices = Pick<
  Services,
  'log' | 'bus' | 'store' | 'streams' | 'http' | 'retained' | 'offered' | 'broker'
>;

export const schemas = schemasIn(() => import('./schemas.ts'));
