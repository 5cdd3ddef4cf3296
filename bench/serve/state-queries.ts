import { seededRandom } from '../../src/platform/random.js';
import { until } from '../../test/support/basics.js';
import { outsideClient } from '../../test/support/mqtt-client.js';
import { startServe } from '../../test/support/serve.js';
import { median, type Section } from '../support/report.js';
import { deploySite, withReadings } from './sites.js';

const RATE = 1_000;
const KEYS_PER_MESSAGE = 100;

export async function stateQueries(smoke: boolean): Promise<Section> {
  const [keys, queries] = smoke ? [1_000, 20] : [150_000, 2_000];
  const server = await startServe();
  await deploySite(server, 'site');
  const stateUrl = `${server.httpUrl}/topologies/site/api/state/kalman`;
  const keyUrl = (sensor: number): string => `${stateUrl}/site/readings/idle${sensor}/temperature`;

  const client = await outsideClient(server.brokerUrl);
  for (let first = 0; first < keys; first += KEYS_PER_MESSAGE) {
    const readingOf = (_: unknown, i: number) => ({ bn: `idle${first + i}/`, n: 'temperature', v: 20 });
    await client.publish('site/readings', Array.from({ length: KEYS_PER_MESSAGE }, readingOf));
  }
  await until(async () => (await fetch(keyUrl(keys - 1))).ok);

  async function timed<T>(url: string): Promise<{ ms: number; body: T }> {
    const start = performance.now();
    const response = await fetch(url);
    if (!response.ok) throw new Error(`${url}: ${await response.text()}`);
    const body = (await response.json()) as T;
    return { ms: performance.now() - start, body };
  }
  const random = seededRandom(1);
  const { value: times } = await withReadings(server, { sites: ['site'], rate: RATE }, async () => {
    const [gets, pages] = [[], []] as [number[], number[]];
    while (gets.length < queries) gets.push((await timed(keyUrl(Math.floor(random() * keys)))).ms);
    let listed = 0;
    for (let cursor: string | undefined = ''; cursor !== undefined;) {
      const url: string = `${stateUrl}?prefix=site/readings/idle&cursor=${cursor}`;
      const { ms, body } = await timed<{ entries: unknown[]; cursor?: string }>(url);
      pages.push(ms);
      [listed, cursor] = [listed + body.entries.length, body.cursor];
    }
    if (listed !== keys) throw new Error(`${listed} of ${keys} keys were listed`);
    return { 'one key': gets, 'a page of 1,000 keys': pages };
  });

  const p99 = (values: number[]): number =>
    values.toSorted((a, b) => a - b)[Math.floor(0.99 * values.length)]!;
  return {
    title: 'State queries',
    method:
      `A step on the default three nodes has ${keys} keys, more than its node caches, and takes ${RATE} readings a ` +
      'second. One client asks over HTTP for random keys, one at a time, and then lists them all.',
    header: ['query', 'count', 'median ms', 'p99 ms'],
    rows: Object.entries(times).map(([query, ms]) => [query, ms.length, median(ms), p99(ms)]),
    targets: [
      {
        what: 'state: median ms of a query under load',
        figure: median(times['one key']),
        bound: 'under',
        limit: 10,
      },
    ],
    samples: times,
  };
}
