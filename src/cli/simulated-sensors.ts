export interface Reading {
  topic: string;
  payload: string;
}

/** Turns a level, which drifts between about -1 and 1, into what one kind of device would send. */
type Kind = (place: string, level: number, seconds: number) => Reading;

const PLACES = ['greenhouse', 'room-3', 'cellar', 'lab-1', 'workshop', 'yard'];

const round = (value: number, digits: number): number => Number(value.toFixed(digits));

function measurement(type: string, place: string, value: number, unit: string): Reading {
  return { topic: `sensors/${type}/${place}`, payload: JSON.stringify({ type, value, unit }) };
}

const KINDS: readonly Kind[] = [
  (place, level) => measurement('temperature', place, round(20 + 3 * level, 1), '°C'),
  (place, level) => measurement('humidity', place, round(58 + 12 * level, 1), '%'),
  (place, level) => measurement('pressure', place, round(1013 + 2 * level, 1), 'hPa'),
  (place, level, seconds) => {
    const watts = Math.max(0, Math.round(420 + 260 * level));
    const payload = { watts, volts: round(231 - level, 1), total_kwh: round(1200 + seconds / 8600, 3) };
    return { topic: `sensors/power/${place}`, payload: JSON.stringify(payload) };
  },
  (place, level) => ({ topic: `sensors/door/${place}`, payload: level > 0.7 ? 'OPEN' : 'CLOSED' }),
];

/** Sensors of each kind in turn, then the next place. Each has its own slow swing and its own noise. */
export function createSensors(count: number): ((seconds: number) => Reading)[] {
  return Array.from({ length: count }, (_, index) => {
    const kind = KINDS[index % KINDS.length] as Kind;
    const site = Math.floor(index / KINDS.length);
    const place = PLACES[site] ?? `room-${site + 1}`;
    const period = 240 + Math.random() * 600;
    const phase = Math.random() * 2 * Math.PI;
    let noise = 0;
    return (seconds) => {
      noise = noise * 0.95 + (Math.random() - 0.5) * 0.1;
      return kind(place, Math.sin((2 * Math.PI * seconds) / period + phase) + noise, seconds);
    };
  });
}
