import fc from 'fast-check';
import { expect, test } from 'vitest';
import { SubjectMap } from '../../src/core/subject-map.ts';

test('a SubjectMap finds what a Map gets, whatever the slots', () => {
  const step = fc.record({
    does: fc.constantFrom('find', 'find', 'find', 'find', 'set', 'set', 'delete'),
    subject: fc.constantFrom('', 'a', 'b', 'c', 'd', 'e'),
    slot: fc.oneof(fc.nat(4), fc.nat(8191)),
  });
  const property = fc.property(fc.array(step, { size: 'large' }), (steps) => {
    const [map, model] = [new SubjectMap(), new Map()];
    for (const [n, { does, subject, slot }] of steps.entries()) {
      if (does === 'find') expect(map.find(subject, slot)).toBe(model.get(subject));
      else for (const one of [map, model]) one[n % 50 === 49 ? 'clear' : does](subject, n);
    }
  });
  fc.assert(property, { seed: 4, numRuns: 200 });
});
