import fc from 'fast-check';
import { expect, test } from 'vitest';
import { compilePattern } from '../../src/match/pattern.ts';
import { message, SEED } from './samples.ts';

function ring(corners: string) {
  const points = corners.split(' ').map((pair) => pair.split(',').map(Number));
  return [...points, points[0]];
}
const box = (x: number, y: number, right: number, top: number) =>
  ring(`${x},${y} ${right},${y} ${right},${top} ${x},${top}`);
const polygon = (...rings: unknown[]) => ({ type: 'Polygon', coordinates: rings });
const point = (x: number, y: number) => ({ type: 'Point', coordinates: [x, y] });
const within = (at: unknown, geojson: unknown) =>
  compilePattern({ at: { __match__: 'geojson-within', geojson } }).matches(message({ at }));

const pond = box(4, 4, 6, 6);
const field = polygon(box(0, 0, 10, 10), pond);

test.each([
  ['a point inside', point(1, 1), true],
  ['a point outside', point(11, 1), false],
  ['a point on the boundary', point(0, 5), false],
  ['a point in the hole', point(5, 5), false],
  [
    'a point with a height, in a Feature',
    { type: 'Feature', geometry: { type: 'Point', coordinates: [1, 1, 80] } },
    true,
  ],
  ['the region itself', field, true],
  ['a polygon that shares an edge', polygon(box(0, 0, 4, 10)), true],
  ['the hole itself', polygon(pond), false],
  ['a polygon that covers the hole', polygon(box(1, 1, 9, 9)), false],
  ['a polygon whose own hole covers the hole', polygon(box(1, 1, 9, 9), box(3, 3, 7, 7)), true],
  ['a polygon that cuts the hole from corner to corner', polygon(ring('1,1 9,9 9,1')), false],
  ['a polygon with no area', polygon(ring('1,1 2,2 3,3')), false],
  ['an unclosed polygon', polygon(box(1, 1, 2, 2).slice(0, 4)), false],
  ['a point with text for numbers', { type: 'Point', coordinates: ['1', '1'] }, false],
  ['a string', 'here', false],
  ['nothing', undefined, false],
])('%s', (_name, at, expected) => {
  expect(within(at, field)).toBe(expected);
});

test('corners inside a concave region are not enough', () => {
  const horseshoe = polygon(ring('0,0 9,0 9,9 6,9 6,3 3,3 3,9 0,9'));
  expect(within(polygon(box(1, 5, 8, 6)), horseshoe)).toBe(false);
  expect(within(polygon(box(1, 1, 8, 3)), horseshoe)).toBe(true);
});

test('a polygon lies within itself though its midpoints round off its edges', () => {
  const plot = polygon(ring('-3.1701,55.9533 -3.1013,55.9607 -3.1337,55.9991'));
  expect(within(plot, plot)).toBe(true);
});

test('a region may have several parts', () => {
  const parts = [[box(0, 0, 1, 1)], [box(5, 5, 9, 9)]];
  const features = parts.map((rings) => ({ type: 'Feature', geometry: polygon(...rings) }));
  for (const region of [
    { type: 'MultiPolygon', coordinates: parts },
    { type: 'FeatureCollection', features },
  ]) {
    expect([point(6, 6), point(3, 3), polygon(box(6, 6, 7, 7))].map((at) => within(at, region))).toEqual([
      true,
      false,
      true,
    ]);
  }
});

test('a bad region is refused with its cause', () => {
  expect(() => within(point(0, 0), point(0, 0))).toThrow('Polygon or MultiPolygon');
  expect(() => within(point(0, 0), polygon(box(0, 0, 1, 1).slice(1)))).toThrow('the last the same as the first');
});

test('a huge polygon runs out of budget before it is examined', () => {
  const zigzag = Array.from({ length: 30_000 }, (_, n) => [1 + n / 30_000, 1 + (n % 2)]);
  expect(within(polygon([...zigzag, zigzag[0]]), field)).toBeUndefined();
});

test('on a grid, a polygon is within exactly when all its cells are', () => {
  // A skyline: column x is filled up to heights[x].
  const heights = fc.array(fc.integer({ min: 1, max: 4 }), { minLength: 4, maxLength: 4 });
  const corner = fc.nat(3);
  const extent = fc.integer({ min: 1, max: 3 });
  fc.assert(
    fc.property(heights, corner, corner, extent, extent, (columns, x, y, width, height) => {
      const roof = columns.flatMap((top, column) => [`${column},${top}`, `${column + 1},${top}`]);
      const skyline = polygon(ring(['0,0', ...roof, '4,0'].join(' ')));
      const covered = Array.from({ length: width }, (_, n) => columns[x + n] ?? 0).every((top) => top >= y + height);
      expect(within(polygon(box(x, y, x + width, y + height)), skyline)).toBe(covered);
    }),
    SEED,
  );
});
