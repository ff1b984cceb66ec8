import { payloadField } from '../field-schema.ts';
import type { StepSpec } from '../step.ts';

export const spec: StepSpec<string> = {
  schema: payloadField().describe(
    'Makes a message of each element or member of this field. `$` is the whole payload. ' +
      "A member's name is added to the subject as a level.",
  ),
  summarize: (field) => field,
};
