import type { Routing, StepConfig } from '../model.ts';
import type { Step, StepContext, StepModule } from './step.ts';

/** Every step, by its key in bridge.yaml. */
const STEPS = {
  where: () => import('./where/index.ts'),
  decode: () => import('./decode/index.ts'),
  map: () => import('./map/index.ts'),
  split: () => import('./split/index.ts'),
  changed: () => import('./changed/index.ts'),
  every: () => import('./every/index.ts'),
};

export type StepType = keyof typeof STEPS;

const modules = new Map<string, StepModule>();

/** Loads the code of the steps that these routes name, and of no others. */
export async function loadSteps({ routes }: Routing): Promise<void> {
  for (const { type, options } of routes.flatMap(({ steps = [] }) => steps)) {
    if (!modules.has(type)) modules.set(type, await STEPS[type as StepType]());
    await modules.get(type)?.load?.(options as never);
  }
}

/** For a step of a routing that has been given to `loadSteps`. */
export function createStep({ type, options }: StepConfig, context: StepContext): Step {
  const module = modules.get(type);
  if (!module) throw new Error(`the step "${type}" is not loaded`);
  return module.create(options as never, context);
}
