import { map, pipe, skip, take } from 'rxjs';
import { describe, expect, it } from 'vitest';
import { RandomPlacer } from '../../simulation/trial/placer.js';
import { World } from '../../simulation/world/world.js';
import { defineOperator, defineSink, defineSource, topology } from '../../src/index.js';
import { inspectPipe, uninspected, withFindings } from '../../src/api/inspect.js';
import { keyFingerprintsOf } from '../../src/api/key-fingerprints.js';

const RXJS = { skip: skip(0), take: take(100) };

const sum = (name = 'sum', version = 1, after = []) =>
  defineOperator(name, {
    state: { version },
    implementations: {
      plain: ({ state }) =>
        pipe(
          map(({ n }) => {
            const total = (state.get() ?? 0) + n;
            if (total === 0) state.delete();
            else state.set(total);
            return total;
          }),
          ...after.map((operator) => RXJS[operator]),
        ),
    },
  });

const PLACES = {
  'driven by the coordinator': { ends: { on: 'a' }, at: { on: 'b' } },
  'in a standalone region': { ends: { on: 'a' }, at: { on: 'a' } },
  'with onEach': { ends: { onEach: 'edge' }, at: { onEach: 'edge' } },
};
const STANDALONE = PLACES['in a standalone region'];

/** A coordinator and the remote nodes `a` and `b`, on virtual time. A version is a set of changes to one topology. */
function fleet(place, seed = 1) {
  const site = { results: [], ids: [], lines: [], failure: undefined, isSinkUp: true, intake: undefined };
  const source = defineSource('in', { open: (context) => void (site.intake = context) });
  async function write(batch) {
    if (!site.isSinkUp) throw new Error('the store is down');
    for (const { id, value } of batch.filter(({ id }) => !site.ids.includes(id))) {
      site.ids.push(id);
      site.results.push(value);
    }
  }
  function load(code) {
    const version = { ...place, input: 'in', step: 'sum', key: 'id', ...JSON.parse(code) };
    const { ends, at, input, inputWas, step, was, operator, stateVersion, key, buffer, bufferWas } = version;
    const made = topology('site', (t) => {
      const sums = t
        .source(input, source, { ...ends, was: inputWas })
        .keyBy((value) => value[key])
        .pipe(step, sum(operator, stateVersion, version.rxjs), { ...at, was });
      const sink = defineSink('out', { open: () => ({ write }) });
      (buffer ? sums.buffer(buffer, { ...ends, was: bufferWas }) : sums).sink('out', sink, ends);
    });
    const [
      {
        name,
        operator: { implementations },
      },
    ] = uninspected(made);
    return withFindings(made, { [name]: { plain: inspectPipe(name, implementations.plain) } });
  }
  const world = new World({ seed, load, trace: (line) => site.lines.push(line) });
  const machines = { server: world.addMachine(), a: world.addMachine(), b: world.addMachine() };
  const nodes = ['a', 'b'].map((id) => ({
    id,
    tags: id === 'a' ? ['edge'] : [],
    remote: true,
    settings: {},
  }));
  const processes = {};
  let coordinator;
  const pass = (ms) => world.scheduler.run(ms);
  const startNode = (id) => {
    processes[id] = world.spawn(id, machines[id]);
    world.startNode(processes[id], machines[id], { id, tags: [] });
  };
  for (const { id } of nodes) startNode(id);

  return Object.assign(site, {
    pass,
    startNode,
    processes,
    machines,
    said: (pattern) => site.lines.filter((line) => pattern.test(line)),
    async send(...numbers) {
      for (const n of numbers) void site.intake.accept({ id: 'x', other: 'y', n });
      await pass(3_000);
    },
    async stop() {
      let isStopped = false;
      if (processes.server?.alive) void coordinator.stop(1_000).then(() => (isStopped = true));
      await world.scheduler.run(processes.server?.alive ? 60_000 : 0, () => isStopped);
      processes.server?.kill();
    },
    async deploy(version = {}, { discard = [], onlyWarn = false, ms = 10_000 } = {}) {
      await site.stop();
      site.failure = undefined;
      processes.server = world.spawn('coordinator', machines.server);
      coordinator = world.startCoordinator(processes.server, machines.server, {
        code: JSON.stringify(version),
        cluster: { nodes, open: true },
        leftovers: { discard, onlyWarn },
        createPlacer: (host) => new RandomPlacer(host, world.dice.fork()),
      });
      const onFailure = (error) => (site.failure = error.message);
      coordinator.open().catch(onFailure);
      coordinator.failure.catch(onFailure);
      await pass(ms);
    },
  });
}

/** The sum stands at 3. */
async function running(place, version, seed) {
  const site = fleet(place, seed);
  await site.deploy(version);
  await site.send(1, 2);
  expect(site.results).toEqual([1, 3]);
  return site;
}

async function sumAfter(site, n) {
  expect(site.failure).toBeUndefined();
  const { length } = site.results;
  await site.send(n);
  expect(site.results).toHaveLength(length + 1);
  return site.results.at(-1);
}

describe.each(Object.entries(PLACES))('a step %s', (_, place) => {
  it('is refused a change that would leave its state behind, and keeps that state', async () => {
    const site = await running(place);
    const changes = [
      [{ step: 'total' }, /"sum(@a)?" leaves its state \(sum, version 1\).*was: 'sum'.*--discard sum$/],
      [{ operator: 'mean' }, /operator of "sum" is now mean/],
      [{ stateVersion: 2 }, /now at version 2/],
      [{ step: 'total', was: 'sum', operator: 'mean' }, /operator of "total" is now mean/],
      [{ at: place.at.on ? { onEach: 'edge' } : {} }, /has onEach/],
      [{ step: 'total', buffer: 'spill', bufferWas: 'sum' }, /"spill" is a buffer/],
    ];
    for (const [change, refusal] of changes) {
      await site.deploy(change);
      expect(site.failure).toMatch(refusal);
    }
    await site.deploy();
    expect(await sumAfter(site, 4)).toBe(7);
  });

  it('takes over state and logs through a chain of renames, and back', async () => {
    const site = await running(place, { buffer: 'p' });
    const { logId } = site.intake;
    const second = { step: 'b', was: 'sum', input: 'j', inputWas: 'in', buffer: 'q', bufferWas: 'p' };
    const third = { step: 'c', was: 'b', input: 'k', inputWas: 'j', buffer: 'r', bufferWas: 'q' };
    const back = { was: ['c', 'b'], inputWas: 'k', buffer: 'p', bufferWas: 'r' };
    for (const [i, version] of [second, second, third, back].entries()) {
      await site.deploy(version);
      expect(await sumAfter(site, 1)).toBe(4 + i);
      expect(site.intake).toMatchObject({ logId, firstName: 'in' });
    }
    expect(site.said(/warn/)).toEqual([]);
  });

  it('takes over under a name that an earlier step had', async () => {
    const site = fleet(place);
    await site.deploy({ step: 'total', at: place.at.on ? { on: 'b' } : place.at });
    await site.deploy();
    await site.send(3);
    await site.deploy({ step: 'total', was: 'sum' });
    expect(await sumAfter(site, 4)).toBe(7);
  });

  it('loses only leftover state to --discard, permanently', async () => {
    const site = await running(place);
    await site.deploy({}, { discard: ['sum', 'in'] });
    expect(await sumAfter(site, 4)).toBe(7);
    await site.deploy({ stateVersion: 2 }, { discard: ['sum'] });
    expect(await sumAfter(site, 5)).toBe(5);
    await site.deploy({ stateVersion: 2 }, { discard: ['sum'] });
    expect(await sumAfter(site, 5)).toBe(10);
    await site.deploy({}, { discard: ['sum'] });
    expect(await sumAfter(site, 1)).toBe(1);
  });

  it('leaves nothing behind once it has no keys and its log is read', async () => {
    const site = await running(place);
    await site.send(-3);
    await site.deploy({ step: 'total', input: 'other' });
    expect(await sumAfter(site, 4)).toBe(4);
  });

  it('keeps what it was only warned of, and does not write it over newer state', async () => {
    const site = await running(place);
    await site.deploy({ step: 'total' }, { onlyWarn: true });
    expect(site.said(/"sum(@a)?" leaves its state.*kept/)).toHaveLength(1);
    expect(await sumAfter(site, 10)).toBe(10);
    await site.deploy({ step: 'total', was: 'sum' });
    expect(site.failure).toMatch(/"total" has state of its own/);
    await site.deploy({}, { discard: ['total'] });
    expect(await sumAfter(site, 4)).toBe(7);
  });

  it.each(['a', 'server'])(
    'survives the death of %s at any point of a take-over',
    async (victim) => {
      const renamed = { step: 'total', was: 'sum', input: 'meters', inputWas: 'in' };
      for (let effects = 1, hasDied = true; hasDied; effects += 1 + (effects >> 3)) {
        const site = await running(place, {}, effects);
        await site.deploy(renamed, { ms: 0 });
        const doomed = site.processes[victim];
        const mayAct = doomed.mayAct.bind(doomed);
        let left = effects;
        doomed.mayAct = () => {
          if (site.intake.step === 'in' && --left === 0) doomed.kill();
          return mayAct();
        };
        await site.pass(3_000);
        hasDied = !doomed.alive;
        if (!site.processes.a.alive) site.startNode('a');
        await site.pass(6_000);
        await site.deploy(renamed);
        expect(await sumAfter(site, 4), `after ${effects} effects`).toBe(7);
      }
    },
    60_000,
  );

  it('is told of a changed keyBy, once', async () => {
    const site = await running(place);
    for (const version of [{}, { key: 'other' }, { key: 'other' }]) await site.deploy(version);
    expect(site.said(/keyBy before "sum" seems to have changed/)).toHaveLength(1);
  });
});

describe('unread records', () => {
  async function stalled() {
    const site = await running(STANDALONE, { buffer: 'spill' });
    site.isSinkUp = false;
    await site.send(4, 5);
    await site.stop();
    site.processes.a.kill();
    site.startNode('a');
    return site;
  }

  it('in a buffer follow a rename', async () => {
    const site = await stalled();
    await site.deploy({ buffer: 'queue', bufferWas: 'spill' });
    site.isSinkUp = true;
    await site.pass(40_000);
    expect(site.results).toEqual([1, 3, 7, 12]);
  });

  it('keep a source from being removed or moved, until they are discarded', async () => {
    const site = await running(PLACES['driven by the coordinator']);
    await site.stop();
    await site.send(4, 5);
    await site.deploy({ input: 'other' });
    expect(site.failure).toMatch(/"in" leaves 2 unread records in its source's log on node a/);
    await site.deploy({ input: 'other', inputWas: 'in', ends: { on: 'b' } });
    expect(site.failure).toMatch(/2 unread records.*"other" now runs on another machine/);
    await site.deploy({ input: 'other' }, { discard: ['in'] });
    expect(await sumAfter(site, 10)).toBe(13);
    expect([...site.machines.a.disk.folders.keys()].join()).not.toContain('source-in');
  });
});

describe('a standalone region', () => {
  it('goes on with the old version when a new one is refused', async () => {
    const site = await running(STANDALONE);
    await site.deploy({ step: 'total' });
    expect(site.failure).toMatch(/on node a/);
    await site.stop();
    await site.send(4);
    expect(site.results).toEqual([1, 3, 7]);
  });

  const ON_B = { ends: { on: 'b' }, at: { on: 'b' } };

  it("hands its state straight to another node's", async () => {
    const site = await running(STANDALONE);
    await site.deploy(ON_B);
    expect(await sumAfter(site, 4)).toBe(7);
    await site.deploy();
    expect(await sumAfter(site, 1)).toBe(8);
  });

  it('that is gone for good is left, with its source, by --discard', async () => {
    const site = await running(STANDALONE);
    await site.stop();
    site.processes.a.kill();
    await site.deploy(ON_B, { discard: ['in', 'sum'] });
    expect(await sumAfter(site, 4)).toBe(4);
  });

  describe.each([
    ['to another', { ...ON_B, input: 'other' }],
    ['to the coordinator', { ends: { on: 'b' }, at: {}, input: 'other' }],
  ])('that is away when a step leaves %s', (_, moved) => {
    async function away(options) {
      const site = await running(STANDALONE);
      await site.stop();
      site.processes.a.kill();
      await site.deploy(moved, options);
      await site.send(4);
      return site;
    }

    it('is waited for', async () => {
      const site = await away();
      expect(site.said(/"sum" waits for node a.*--discard sum/)).toHaveLength(1);
      expect(site.results).toEqual([1, 3]);
      site.startNode('a');
      await site.pass(15_000);
      expect(site.results).toEqual([1, 3, 7]);
    });

    it('is given up with --discard, and its old state does not come back', async () => {
      const site = await away({ discard: ['sum'] });
      expect(site.results).toEqual([1, 3, 4]);
      site.startNode('a');
      await site.deploy();
      expect(await sumAfter(site, 1)).toBe(5);
    });
  });
});

describe('a topology', () => {
  const build = (keyOf, first, second) =>
    topology('site', (t) =>
      t
        .source('in', defineSource('in', { open() {} }))
        .keyBy(keyOf)
        .pipe('first', sum(), first)
        .pipe('second', sum(), second)
        .sink('out', defineSink('out', { open() {} })),
    );

  it.each([
    [{ was: 'second' }, {}, /"first": it was "second", but a step still has that name/],
    [{ was: 'old' }, { was: ['older', 'old'] }, /"second": it was "old", but so was "first"/],
    [{ was: '../old' }, {}, /"first": bad option: was/],
  ])('cannot misuse was: %j, %j', (first, second, error) => {
    expect(() => build(String, first, second)).toThrow(error);
  });

  it('has the same keys however its keyBy is written, and others if it does something else', () => {
    const printOf = (keyOf) => keyFingerprintsOf(build(keyOf)).get('second');
    expect(printOf((r) => `${r.site}/${r.id}`)).toBe(printOf(({ id, site }) => site + '/' + id));
    expect(printOf(() => Math.random())).toBe(printOf(() => Math.random()));
    const others = [
      (r) => r.id,
      (r) => r.site,
      (r) => r.id % 2,
      (r) => r.id % 3,
      (r) => r.topic.split('/')[1],
      (r) => r.topic.split('/')[2],
    ];
    expect(new Set(others.map(printOf)).size).toBe(others.length);
  });
});

it.each(Object.keys(PLACES))(
  'an operator %s may gain RxJS state, but not change it unasked',
  async (place) => {
    const site = await running(PLACES[place]);
    await site.deploy({ rxjs: ['skip', 'take'] });
    await site.send(3);
    expect([site.failure, site.results]).toEqual([undefined, [1, 3, 6]]);
    await site.deploy({ rxjs: ['take', 'skip'] });
    expect(site.failure).toContain('were skip, take, and are now take, skip');
  },
);
