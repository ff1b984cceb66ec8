import type { Feature } from './feature.ts';
import type { Services } from './services.ts';

export interface FeatureEntry {
  /** Also the name of its section in bridge.yaml. */
  name: string;
  /** Its schema is then in `specs.ts`. A feature with no section always runs. */
  hasSection?: true;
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
  { name: 'history', hasSection: true, load: () => import('./history/index.ts') },
  {
    name: 'alerts',
    hasSection: true,
    load: () => import('./alerts/index.ts'),
    leftovers: () => import('./alerts/leftovers.ts'),
  },
  { name: 'console', load: () => import('./console/index.ts') },
  { name: 'variables', load: () => import('./variables/index.ts') },
  { name: 'fleet', hasSection: true, load: () => import('./fleet/index.ts') },
  { name: 'fleet-centre', load: () => import('./fleet/centre.ts') },
  ...ifSet('EDGEBRIDGE_SYSTEM_STATE', { name: 'updates', load: () => import('./updates/index.ts') }),
  ...ifSet('EDGEBRIDGE_REDIRECT_PORT', { name: 'port-redirect', load: () => import('./port-redirect/index.ts') }),
];
