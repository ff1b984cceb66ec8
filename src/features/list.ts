import type { Feature, FeatureSpec } from './feature.ts';
import type { Services } from './services.ts';

export interface FeatureEntry {
  /** Also the name of its section in bridge.yaml. */
  name: string;
  /** Absent: it has no section, and always runs. */
  spec?: () => Promise<{ spec: FeatureSpec }>;
  load: () => Promise<{ create(services: Services): Feature<never> | Promise<Feature<never>> }>;
  /** Runs at a start without its section, which may have gone while the gateway was stopped. */
  leftovers?: () => Promise<{ clearUp(services: Services): Promise<void> }>;
}

/** For what the appliance image turns on, in the service's environment. */
function ifSet(variable: string, feature: FeatureEntry): FeatureEntry[] {
  return process.env[variable] ? [feature] : [];
}

/** In the order in which they start. One with a section is loaded only while the config has that section. */
export const FEATURES: readonly FeatureEntry[] = [
  { name: 'admin', load: () => import('./admin/index.ts') },
  { name: 'history', spec: () => import('./history/spec.ts'), load: () => import('./history/index.ts') },
  {
    name: 'alerts',
    spec: () => import('./alerts/spec.ts'),
    load: () => import('./alerts/index.ts'),
    leftovers: () => import('./alerts/leftovers.ts'),
  },
  { name: 'console', load: () => import('./console/index.ts') },
  { name: 'variables', load: () => import('./variables/index.ts') },
  { name: 'fleet', spec: () => import('./fleet/spec.ts'), load: () => import('./fleet/index.ts') },
  { name: 'fleet-centre', load: () => import('./fleet/centre.ts') },
  ...ifSet('EDGEBRIDGE_SYSTEM_STATE', { name: 'updates', load: () => import('./updates/index.ts') }),
  ...ifSet('EDGEBRIDGE_REDIRECT_PORT', { name: 'port-redirect', load: () => import('./port-redirect/index.ts') }),
];
