/** Every step, by its key in bridge.yaml. Each has a folder here, with a `spec.ts` and an `index.ts`. */
export const STEP_TYPES: readonly string[] = ['where', 'decode', 'map', 'split', 'changed', 'every'];
