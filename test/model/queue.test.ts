import { expect, test } from 'vitest';
import { inSeries, medianMs, tailMs, variableDelay } from '../../src/model/delay.js';
import { queueingDelay } from '../../src/model/queue.js';
import { taskCapacity } from '../../src/model/task.js';
import { seededRandom } from '../../src/platform/random.js';

const SERVICE_MS = 20;

/** The sorted times that tuples spend in a simulated queue and its service. */
function simulate({ utilisation, servers, arrivalVariability, serviceVariability }) {
  const random = seededRandom(1);
  const draw = (mean, variability) => mean * (variability ? -Math.log(1 - random()) : 1);
  const freeAt = Array(servers).fill(0);
  let now = 0;
  return Float64Array.from({ length: 100_000 }, () => {
    now += draw(SERVICE_MS / servers / utilisation, arrivalVariability);
    const server = freeAt.indexOf(Math.min(...freeAt));
    freeAt[server] = Math.max(now, freeAt[server]) + draw(SERVICE_MS, serviceVariability);
    return freeAt[server] - now;
  }).sort();
}

test.each([
  [0, 0],
  [0, 1],
  [1, 0],
  [1, 1],
])(
  'a queue with variabilities %i and %i is predicted within 25%',
  (arrivalVariability, serviceVariability) => {
    for (const servers of [1, 4]) {
      for (const utilisation of [0.3, 0.6, 0.9]) {
        const station = {
          utilisation,
          servers,
          arrivalVariability,
          serviceVariability,
          serviceMs: SERVICE_MS,
        };
        const delay = inSeries(queueingDelay(station), variableDelay(SERVICE_MS, serviceVariability));
        const times = simulate(station);
        expect(Math.abs(medianMs(delay) / times[50_000] - 1), JSON.stringify(station)).toBeLessThan(0.25);
        expect(Math.abs(tailMs(delay) / times[95_000] - 1), JSON.stringify(station)).toBeLessThan(0.25);
      }
    }
  },
);

test('a task is limited by its calls in flight or by its main thread', () => {
  expect(taskCapacity({ serviceMs: 20, mainThreadMs: 1, concurrency: 2 })).toBeCloseTo(100);
  expect(taskCapacity({ serviceMs: 20, mainThreadMs: 4, concurrency: 64 })).toBeCloseTo(250);
});
