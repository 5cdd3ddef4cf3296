// State queries through a real coordinator and remote nodes, on virtual time.
import { expect, it } from 'vitest';
import { RandomPlacer } from '../../simulation/trial/placer.js';
import { World } from '../../simulation/world/world.js';
import { anomaly, latest, series, silence, threshold, tumblingWindow } from '../../operators/index.js';
import { defineOperator, defineSink, defineSource, topology } from '../../src/index.js';
import { bufferCount, distinct, map, pairwise, pipe, scan, tap } from '../../src/api/rxjs/index.js';
import { inspectSteps, uninspected, withFindings } from '../../src/api/inspect.js';
import { queryLastCheckpoint } from '../../src/server/job/stored-state.js';

const keeping = (use) =>
  defineOperator('keeping', {
    state: {},
    implementations: { only: ({ state }) => tap((value) => use(state, value)) },
  });
const count = () => keeping((state) => state.set((state.get() ?? 0) + 1));

/** `north` and `south` are gateways. `build` gets the input's stream. */
async function site(build, sourceOptions = { on: 'north' }, options = {}) {
  const sources = {};
  const source = defineSource('in', { open: (context) => void (sources[context.node] = context) });
  const sink = defineSink('out', { open: () => ({ write: async () => {} }) });
  const built = topology('site', (t) => void build(t.source('in', source, sourceOptions), sink), options);
  const loaded = withFindings(built, await inspectSteps(uninspected(built)));
  const world = new World({ seed: 1, load: () => loaded });
  const pass = (ms) => world.scheduler.run(ms);
  const ids = ['north', 'south'];
  const machines = new Map([...ids, 'server'].map((id) => [id, world.addMachine()]));
  const processes = {};
  const startNode = (id) =>
    world.startNode((processes[id] = world.spawn(id, machines.get(id))), machines.get(id), {
      id,
      tags: ['gateway'],
    });
  ids.forEach(startNode);
  const server = world.spawn('coordinator', machines.get('server'));
  const coordinator = world.startCoordinator(server, machines.get('server'), {
    code: '',
    cluster: { nodes: ids.map((id) => ({ id, tags: ['gateway'], remote: true, settings: {} })), open: true },
    createPlacer: (host) => new RandomPlacer(host, world.dice.fork()),
  });
  void coordinator.open();
  await pass(8_000);

  /** Gives the error's message for a promise that rejects. */
  async function settled(promise) {
    let outcome;
    void promise.then(
      (value) => (outcome = value),
      (error) => (outcome = error.message),
    );
    await world.scheduler.run(60_000, () => outcome !== undefined);
    return outcome;
  }
  return {
    pass,
    processes,
    startNode,
    async send(values, node = 'north') {
      for (const value of values) void sources[node].accept(value);
      await pass(1_000);
    },
    get: (step, key) => settled(coordinator.state.get(step, key)),
    list: (step, asked = {}) => settled(coordinator.state.list(step, asked)),
    async stop() {
      await settled(coordinator.stop(1_000).then(() => true));
      const stored = await settled(
        queryLastCheckpoint(machines.get('server').disk.openBlobs(server, '/data/site/state')),
      );
      return (step, key) => settled(stored.get(step, key));
    },
  };
}

it('finds any key of a parallel step by the text that a list gives for it', async () => {
  const keys = [
    'a/b',
    '..',
    '%2F',
    '温度 🌡',
    7,
    '',
    'a\\0',
    'x\0t',
    'hall/3\0a/b',
    'a\0b\0c',
    `${'/'.repeat(40)}\0`,
  ];
  const { send, get, list } = await site((input) =>
    input.keyBy(({ key }) => key).pipe('last', latest(), { parallelism: 4 }),
  );
  await send([...keys.map((key, i) => ({ key, i: -i })), ...keys.map((key, i) => ({ key, i }))]);
  const { entries, cursor } = await list('last', { limit: 100 });
  for (let next = cursor; next;) {
    const page = await list('last', { cursor: next });
    entries.push(...page.entries);
    next = page.cursor;
  }
  expect(entries.map(({ value }) => value.i).sort((a, b) => a - b)).toEqual(keys.map((_, i) => i));
  for (const entry of entries) {
    expect(entry.key).not.toContain('\0');
    expect(await get('last', entry.key)).toEqual(entry);
  }
  expect((await get('last', 'hall/3/a/b')).value.i).toBe(8);
  expect(await get('last', 'a')).toBe('"last" has no key "a"');
  expect(await get('out', 'a')).toBe('there is no step "out" with state; these have: last');
  expect(await list('last', { cursor: 'nonsense' })).toContain('not one that a page has given');
});

it('shows each kind of state readably, live and from the last checkpoint', async () => {
  const steps = {
    own: keeping((state) =>
      state.set({
        big: 2n ** 70n,
        map: new Map([['a', new Set([1])]]),
        pairs: new Map([[1, NaN]]),
        date: new Date(0),
        bytes: Buffer.from('hi'),
      }),
    ),
    named: keeping(
      (state, { value }) => (state.set(0), state.named('n').set(value), state.list('l').push(value)),
    ),
    total: pipe(
      map(({ value }) => value),
      scan((sum, value) => sum + value, 0),
    ),
    several: pipe(
      map(({ value }) => value),
      distinct(),
      pairwise(),
      bufferCount(5),
    ),
    window: tumblingWindow({ sizeMs: 60_000 }),
  };
  const expected = {
    own: {
      value: {
        big: '1180591620717411303424',
        map: { a: [1] },
        pairs: [[1, 'NaN']],
        date: '1970-01-01T00:00:00.000Z',
        bytes: 'aGk=',
      },
    },
    named: { value: 0, named: { n: 3, l: [2, 3] } },
    total: { value: 5 },
    several: { value: { distinct: [2, 3], pairwise: 3, bufferCount: [[2, 3]] } },
    window: {
      value: {
        open: [{ start: 0, end: 60_000, accumulator: expect.objectContaining({ count: 2, mean: 2.5 }) }],
      },
    },
  };
  const { send, get, stop } = await site((input, sink) => {
    for (const [name, step] of Object.entries(steps))
      input.keyBy(series).pipe(name, step).sink(`${name}-out`, sink);
  });
  await send([2, 3].map((value) => ({ sensor: 's', name: 't', value, time: value })));
  async function check(read) {
    for (const [name, entry] of Object.entries(expected))
      expect(await read(name, 's/t')).toEqual({ key: 's/t', ...entry });
  }
  await check(get);
  await check(await stop());
});

it('asks every copy of a standalone onEach step, and names one that is away', async () => {
  const each = { onEach: 'gateway' };
  const { send, get, list, processes, pass, stop } = await site(
    (input, sink) =>
      input
        .keyBy((key) => key)
        .pipe('count', count(), each)
        .sink('out', sink, each),
    each,
  );
  await send(['both', 'n']);
  await send(['both', 'both', 's'], 'south');
  const both = { key: 'both', value: 2, node: 'south' };
  expect(await get('count', 'both')).toEqual({ key: 'both', value: 1, node: 'north', others: [both] });
  expect(await get('count@south', 'both')).toEqual(both);
  expect((await list('count')).entries).toHaveLength(4);

  processes.south.kill();
  await pass(8_000);
  const warning = '"count@south" is on node south, which is not connected';
  expect(await get('count', 's')).toBe(warning);
  expect(await get('count', 'n')).toEqual({ key: 'n', value: 1, node: 'north', warning });
  expect(await list('count')).toMatchObject({ entries: { length: 2 }, warning });
  expect(await (await stop())('count', 'n')).toContain('node north keeps the state of "count@north"');
});

it('never gives an older value or "no such key" while a recovery reads the log again', async () => {
  const slow = defineOperator('slow', {
    implementations: {
      only: (context) => context.async((key) => cluster.processes.south.sleep(50).then(() => key)),
    },
  });
  const there = { on: 'south' };
  const cluster = await site(
    (input, sink) =>
      input
        .keyBy((key) => key)
        .pipe('slow', slow, there)
        .pipe('count', count(), there)
        .sink('out', sink),
    undefined,
    { checkpointMs: 600_000 },
  );
  const { send, get, pass, processes, startNode } = cluster;
  await send([...Array(400).fill('early'), 'late']);
  await pass(10_000);
  expect(await get('count', 'late')).toEqual({ key: 'late', value: 1 });
  processes.south.kill();
  startNode('south');
  const answers = [];
  while (answers.length < 10 && !answers.at(-1)?.key) answers.push(await get('count', 'late'));
  expect(answers.pop()).toEqual({ key: 'late', value: 1 });
  expect(answers.join()).toContain('still catching up');
  expect(answers.join()).not.toContain('no key');
});

it('lists the open alerts of threshold, anomaly and silence with the latest reading, also after a crash', async () => {
  const there = { on: 'south' };
  const { send, list, pass, processes, startNode } = await site((input, sink) => {
    const readings = input.keyBy(({ sensor }) => sensor);
    readings
      .pipe('warm', threshold({ above: 8 }), there)
      .merge(
        readings.pipe('odd', anomaly({ history: 5 }), there),
        readings.pipe('quiet', silence({ afterMs: 60_000 }), there),
      )
      .sink('out', sink);
  });
  let time = 0;
  const report = (sensor, ...values) =>
    send(values.map((value) => ({ sensor, value, unit: 'Cel', time: ++time })));
  async function open(step) {
    const { entries } = await list(step, { alerts: true });
    return entries
      .map(({ key, value: { kind, reading } }) => `${key} ${kind} ${reading.value} ${reading.unit}`)
      .sort();
  }
  await report('dairy', 4, 4.1, 3.9, 4, 4.1, 10, 11.4);
  await report('meat', 2, 2.1, 1.9, 2, 2.1, 12, 2);
  expect(await open('quiet')).toEqual([]);
  processes.south.kill();
  startNode('south');
  await pass(90_000);
  expect(await open('warm')).toEqual(['dairy threshold 11.4 Cel']);
  expect(await open('odd')).toEqual(['dairy anomaly 11.4 Cel']);
  expect(await open('quiet')).toEqual(['dairy silence 11.4 Cel', 'meat silence 2 Cel']);
});
