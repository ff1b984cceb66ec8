import { schemasIn } from '../../http/validated.ts';
import type { Services } from '../services.ts';

export type AdminServices = Omit<Services, 'log' | 'bus' | 'retained'>;

export const schemas = schemasIn(() => import('./schemas.ts'));
