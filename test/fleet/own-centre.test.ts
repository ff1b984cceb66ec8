import { fleetScenarios } from './scenarios.ts';
import { startOwnCentre } from './support.ts';

fleetScenarios(startOwnCentre);
