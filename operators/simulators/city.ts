// Air sensors around a city, in the shape of RIoTBench's SYS data.
import { seededRandom, type SampleMessage, type Simulator } from 'freshet';
import { checkFleet, clamp, dailyCycle, inTurn, noise, outages, wander, type Random } from './fleet.js';

const DEFAULT_SENSORS = 20;
const LOCATIONS = ['harbour', 'old town', 'ring road', 'park', 'station'];
const TYPES = ['rooftop', 'street', 'indoor'];
/** The share of values that a faulty probe throws far out of range. */
const OUTLIERS = 0.002;

const idOf = (index: number): string => `city-${String(index + 1).padStart(3, '0')}`;

/** The ids of `citySensors`, each with its location and type: a table for `annotate`. */
export function cityLookup(sensors = DEFAULT_SENSORS): Record<string, { location: string; type: string }> {
  return Object.fromEntries(
    Array.from({ length: sensors }, (_, index) => [
      idOf(index),
      {
        location: LOCATIONS[index % LOCATIONS.length] as string,
        type: TYPES[index % TYPES.length] as string,
      },
    ]),
  );
}

/** Publishes on `sensors/city/ID`. `rate` is rows a second, over all sensors. */
export function citySensors({ rate = 100, sensors = DEFAULT_SENSORS } = {}): Simulator {
  checkFleet('citySensors', rate, sensors);
  return {
    rate,
    start(seed) {
      const random = seededRandom(seed);
      return inTurn(Array.from({ length: sensors }, (_, index) => citySensor(idOf(index), random)));
    },
  };
}

function citySensor(id: string, random: Random): (now: number) => SampleMessage | undefined {
  const position = [
    { v: (6.1 + random() * 0.1).toFixed(6), u: 'lon', n: 'longitude' },
    { v: (46.17 + random() * 0.08).toFixed(6), u: 'lat', n: 'latitude' },
  ];
  const air = airAt(random);
  const isLost = outages(random);
  const entry = (n: string, u: string, value: number, digits: number, outlier: number) => ({
    v: (random() < OUTLIERS ? outlier : value).toFixed(digits),
    u,
    n,
  });

  return (now) => {
    const { temperature, humidity, light, dust, airQuality } = air(now);
    if (isLost()) return undefined;
    const e = [
      { u: 'string', n: 'source', sv: id },
      ...position,
      entry('temperature', 'Cel', temperature, 1, 85),
      entry('humidity', '%RH', humidity, 1, 0),
      entry('light', 'lx', light, 0, 0),
      entry('dust', 'count', dust, 2, -1),
      entry('airquality_raw', 'count', airQuality, 0, 400),
    ];
    return { topic: `sensors/city/${id}`, payload: Buffer.from(JSON.stringify({ e, bt: Math.round(now) })) };
  };
}

/** The true conditions at one site, which stay inside RIoTBench's ranges for CITY. */
function airAt(random: Random) {
  const warmth = 3 * noise(random);
  const traffic = 600 + 2400 * random();
  const [weather, damp, cloud, wind] = [wander(random), wander(random), wander(random), wander(random)];

  return (now: number) => {
    const temperature = clamp(
      15 + warmth + 5 * dailyCycle(now, 14) + weather() + 0.2 * noise(random),
      -10,
      40,
    );
    const humidity = clamp(85 - 1.8 * temperature + 6 * damp() + noise(random), 15, 94);
    const sun = Math.max(0, dailyCycle(now, 12));
    const light = clamp((2500 + 14_000 * sun) * (1 + 0.12 * cloud()) + 60 * noise(random), 1400, 26_000);
    const dust = clamp(
      traffic * (1 + 0.2 * dailyCycle(now, 17) + 0.12 * wind()) + 40 * noise(random),
      200,
      5000,
    );
    const airQuality =
      20 + 0.04 * dust + 1.2 * temperature + 0.3 * humidity - 0.0005 * light + 2 * noise(random);
    return { temperature, humidity, light, dust, airQuality };
  };
}
