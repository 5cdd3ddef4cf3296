import { defineOperator, emitEach } from 'freshet';
import { tumblingWindow } from 'freshet/operators';
import { testOperator } from 'freshet/testing';
import { filter, map } from 'rxjs';
import { expect, it } from 'vitest';
import { simulatedCluster } from '../support/in-process/simulated-cluster.js';

const count = defineOperator('count', {
  state: {},
  implementations: {
    plain: ({ state }) => map(() => (state.set((state.get() ?? 0) + 1), state.get())),
  },
});

it('goes on counting after 8 days switched off', async () => {
  const h = await testOperator(count, { keyBy: String });
  await h.push('a');
  await h.advance(8 * 24 * 3_600_000);
  await h.restart();
  await h.push('a');
  expect(h.output).toEqual([1, 2]);
});

it('counts each of 150,000 sensors twice, through a crash of their node', async () => {
  const SENSORS = 150_000;
  const cluster = simulatedCluster((input) =>
    input
      .pipe(
        'sensors',
        emitEach((first, emit) => {
          for (let i = 0; i < 1_000; i++) emit(first + i);
        }),
      )
      .keyBy(String)
      .pipe('count', count)
      .pipe(
        'seconds',
        filter((n) => n === 2),
      ),
  );
  await cluster.start();
  const report = async () => {
    for (let first = 0; first < SENSORS; first += 1_000) cluster.send(first);
    await cluster.pass(20_000);
  };
  await report();
  cluster.killNode();
  cluster.startNode();
  await cluster.pass(20_000);
  await report();
  expect([cluster.results.length, cluster.status().tasks.find(({ id }) => id === 'count#0').keys]).toEqual([
    SENSORS,
    SENSORS,
  ]);
  expect([...cluster.disk.blobs.keys()].some((name) => name.includes('/tables/'))).toBe(true);
});

it('lets an unkeyed tuple in a parallel step read what was broadcast, and not write', async () => {
  const scale = defineOperator('scale', {
    state: {},
    implementations: {
      plain: ({ state }) =>
        map(({ factor, n }) => (factor ? (state.set(factor), 'set') : n * state.common())),
    },
  });
  const cluster = simulatedCluster((input) =>
    input
      .pipe(
        'models',
        filter(({ isModel }) => isModel),
      )
      .broadcast()
      .merge(
        input.pipe(
          'rest',
          filter(({ isModel }) => !isModel),
        ),
      )
      .pipe('scale', scale, { parallelism: 2 }),
  );
  await cluster.start();
  for (const value of [{ isModel: true, factor: 10 }, { factor: 3 }]) {
    cluster.send(value);
    await cluster.pass(3_000);
  }
  cluster.killNode();
  cluster.startNode();
  await cluster.pass(20_000);
  for (const n of [1, 1]) cluster.send({ n });
  await cluster.pass(3_000);
  expect(cluster.results).toEqual(['set', 'set', 10, 10]);
  expect(cluster.rejected).toMatchObject([
    { reason: expect.stringContaining('can only read state.common()') },
  ]);
});

const keysUpTo = emitEach((count, emit) => {
  for (let key = 0; key < count; key++) emit(key);
});

it('closes a window for each sensor when their timers are on disk', async () => {
  const cluster = simulatedCluster((input) =>
    input
      .pipe(
        'sensors',
        emitEach((first, emit) => {
          for (let i = first; i < first + 1_000; i++) emit({ sensor: `s${i}`, name: 't', time: 0, value: 1 });
        }),
      )
      .keyBy(({ sensor }) => sensor)
      .pipe('window', tumblingWindow({ sizeMs: 10_000 })),
  );
  await cluster.start();
  for (let first = 0; first < 20_000; first += 1_000) cluster.send(first);
  await cluster.pass(120_000);
  expect([cluster.results.length, new Set(cluster.results.map(({ key }) => key)).size]).toEqual([
    20_000, 20_000,
  ]);
});

it('takes state on disk from a standalone region to the coordinator, and back', async () => {
  const KEYS = 17_000;
  const buildOn = (on) => (input) => input.pipe('keys', keysUpTo, on).keyBy(String).pipe('count', count, on);
  const gateway = { on: 'gateway' };
  const cluster = simulatedCluster(undefined, gateway);
  const hosts = [];
  for (const [round, on] of [gateway, {}, gateway].entries()) {
    cluster.build = buildOn(on);
    await cluster.start();
    cluster.send(KEYS);
    await cluster.pass(10_000);
    expect(cluster.results.splice(0)).toEqual(Array(KEYS).fill(round + 1));
    hosts.push(cluster.status().regions[0].host);
    await cluster.stop();
  }
  expect(hosts[1]).not.toBe(hosts[0]);
  expect([...cluster.disk.blobs.keys()].some((name) => name.includes('/tables/'))).toBe(true);
});
