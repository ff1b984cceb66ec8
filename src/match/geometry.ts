import { createRequire } from 'node:module';
import type pointInPolygon from 'point-in-polygon-hao';
import type { orient2d } from 'robust-predicates';
import type { Budget } from './budget.ts';

export type Point = [x: number, y: number];
/** Closed rings: the outline, then the holes. */
export type Polygon = Point[][];
type Edge = [from: Point, to: Point];

interface Predicates {
  locate: typeof pointInPolygon;
  orient: typeof orient2d;
}

const require = createRequire(import.meta.url);
let loaded: Predicates | undefined;

function predicates(): Predicates {
  loaded ??= { locate: require('point-in-polygon-hao'), orient: require('robust-predicates').orient2d };
  return loaded;
}

export function vertexCount(polygon: Polygon): number {
  return polygon.reduce((sum, ring) => sum + ring.length, 0);
}

/** A point on the boundary is not within. */
export function pointWithin(point: Point, polygon: Polygon): boolean {
  return predicates().locate(point, polygon) === true;
}

function edgesOf(polygon: Polygon): Edge[] {
  return polygon.flatMap((ring) => ring.slice(1).map((to, index): Edge => [ring[index] as Point, to]));
}

/** Exactly 0 on the edge's line, and 1 or -1 to either side of it. */
function side([from, to]: Edge, point: Point): number {
  return Math.sign(predicates().orient(from[0], from[1], to[0], to[1], point[0], point[1]));
}

/** Whether some stretch of the edge runs through the polygon's interior, as opposed to outside it or along it. */
function entersInterior(edge: Edge, polygon: Polygon, sides: Edge[], budget: Budget): boolean {
  const [from, to] = edge;
  const axis = Math.abs(to[0] - from[0]) >= Math.abs(to[1] - from[1]) ? 0 : 1;
  const between = (point: Point): boolean => (point[axis] - from[axis]) * (point[axis] - to[axis]) < 0;
  const cuts = [from, to];
  const shared: Edge[] = [];
  for (const other of sides) {
    const [startSide, endSide] = [side(edge, other[0]), side(edge, other[1])];
    if (startSide * endSide < 0 && side(other, from) * side(other, to) < 0) return true;
    if (startSide === 0 && between(other[0])) cuts.push(other[0]);
    if (startSide === 0 && endSide === 0) shared.push(other);
  }
  // With no crossing, each stretch between two cuts is wholly inside, outside or along a side.
  cuts.sort((a, b) => a[axis] - b[axis]);
  budget.spend((cuts.length - 2) * sides.length);
  return cuts.slice(1).some((end, index) => {
    const start = cuts[index] as Point;
    const middle: Point = [(start[0] + end[0]) / 2, (start[1] + end[1]) / 2];
    // A rounded midpoint may fall beside a shared side, so those stretches are told by their extent.
    const along = shared.some(([a, b]) => (middle[axis] - a[axis]) * (middle[axis] - b[axis]) <= 0);
    return !along && pointWithin(middle, polygon);
  });
}

/** The middle of the first span that a level line cuts from the polygon, clear of its vertices. */
function interiorPoint(sides: Edge[]): Point | undefined {
  const heights = Float64Array.from(sides, ([from]) => from[1]).sort();
  let y = Number.NaN;
  let widest = 0;
  for (let index = 1; index < heights.length; index++) {
    const [below, above] = [heights[index - 1] as number, heights[index] as number];
    if (above - below > widest) [widest, y] = [above - below, (above + below) / 2];
  }
  const [left, right] = sides
    .filter(([from, to]) => from[1] < y !== to[1] < y)
    .map(([from, to]) => from[0] + ((y - from[1]) / (to[1] - from[1])) * (to[0] - from[0]))
    .sort((a, b) => a - b);
  return left === undefined || right === undefined || left === right ? undefined : [(left + right) / 2, y];
}

/**
 * The two may share boundary. If the outer boundary stays out of the inner polygon's interior, that interior is all
 * inside or all outside, and one point of it tells which.
 */
export function polygonWithin(inner: Polygon, outer: Polygon, budget: Budget): boolean {
  const sides = edgesOf(inner);
  const witness = interiorPoint(sides);
  if (!witness || !pointWithin(witness, outer)) return false;
  return !edgesOf(outer).some((edge) => entersInterior(edge, inner, sides, budget));
}
