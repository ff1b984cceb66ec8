import { spec as alerts } from './alerts/spec.ts';
import type { FeatureSpec } from './feature.ts';
import { spec as fleet } from './fleet/spec.ts';
import { spec as history } from './history/spec.ts';

/** The features that have a section, by its name. */
export const featureSpecs = new Map<string, FeatureSpec>(Object.entries({ history, alerts, fleet }));
