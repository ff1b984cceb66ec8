import { type Budget, PatternError } from './budget.ts';
import { type Point, type Polygon, pointWithin, polygonWithin, vertexCount } from './geometry.ts';
import { member } from './path.ts';

/** A geometric test costs about as much as this many comparisons of scalars. */
const STEPS_PER_EDGE_PAIR = 2;
const STEPS_PER_POLYGON = 200;

function isPoint(value: unknown): value is Point {
  return Array.isArray(value) && Number.isFinite(value[0]) && Number.isFinite(value[1]);
}

function isRing(value: unknown): boolean {
  if (!Array.isArray(value) || value.length < 4 || !value.every(isPoint)) return false;
  const [first, last] = [value[0], value.at(-1)];
  return first?.[0] === last?.[0] && first?.[1] === last?.[1];
}

function isPolygon(value: unknown): value is Polygon {
  return Array.isArray(value) && value.length > 0 && value.every(isRing);
}

/** The members of a geometry of this type or of its Multi form, bare or in a Feature. Undefined for anything else. */
function partsOf(value: unknown, type: 'Point' | 'Polygon'): unknown[] | undefined {
  const geometry = member(value, 'type') === 'Feature' ? member(value, 'geometry') : value;
  const coordinates = member(geometry, 'coordinates');
  if (member(geometry, 'type') === type) return [coordinates];
  const many = member(geometry, 'type') === `Multi${type}` && Array.isArray(coordinates) && coordinates.length > 0;
  return many ? coordinates : undefined;
}

function readRegion(geojson: unknown): Polygon[] {
  const features = member(geojson, 'type') === 'FeatureCollection' ? member(geojson, 'features') : undefined;
  return (Array.isArray(features) && features.length > 0 ? features : [geojson]).flatMap((feature) => {
    const polygons = partsOf(feature, 'Polygon');
    if (!polygons) throw new PatternError('geojson-within needs "geojson", a GeoJSON Polygon or MultiPolygon');
    if (polygons.every(isPolygon)) return polygons;
    throw new PatternError('each ring of a polygon needs 4 or more [x, y] positions, the last the same as the first');
  });
}

/** Charges for each ring before anything reads it. */
function chargeForRings(polygon: unknown, stepsPerVertex: number, budget: Budget): void {
  if (!Array.isArray(polygon)) return;
  for (const ring of polygon) budget.spend(Array.isArray(ring) ? 1 + ring.length * stepsPerVertex : 1);
}

/** Tests whether a GeoJSON point or polygon lies within the region, on a plane. */
export function compileWithin(geojson: unknown, budget: Budget): (value: unknown) => boolean {
  const region = readRegion(geojson);
  const vertices = region.reduce((sum, polygon) => sum + vertexCount(polygon), 0);

  function holdsPoint(point: unknown): boolean {
    budget.spend(vertices);
    return isPoint(point) && region.some((area) => pointWithin(point, area));
  }

  function holdsPolygon(polygon: unknown): boolean {
    budget.spend(STEPS_PER_POLYGON);
    chargeForRings(polygon, vertices * STEPS_PER_EDGE_PAIR, budget);
    return isPolygon(polygon) && region.some((area) => polygonWithin(polygon, area, budget));
  }

  return (value) => {
    budget.spend(1);
    return partsOf(value, 'Point')?.every(holdsPoint) ?? partsOf(value, 'Polygon')?.every(holdsPolygon) ?? false;
  };
}
