// A cluster is stopped with a backlog in a source's log and in a buffer, a stored file is damaged, and it starts again.
import { map } from 'rxjs';
import { expect, it } from 'vitest';
import { Dice } from '../../simulation/world/dice.js';
import { defineOperator } from '../../src/index.js';
import { simulatedCluster } from '../support/in-process/simulated-cluster.js';

const SEEDS = Number(process.env.DAMAGE_SEEDS ?? 40);
const SMALL_LOG = { maxBytes: 2 ** 18 };
const PADDING = 'x'.repeat(5_000);

/** Adds its count to the list that the reading carries. */
const count = defineOperator('count', {
  state: {},
  implementations: {
    plain: ({ state }) =>
      map((reading) => {
        state.set((state.get() ?? 0) + 1);
        return { ...reading, counts: [...reading.counts, state.get()] };
      }),
  },
});

/** `pinned` puts the steps before the buffer on the gateway, which then keeps their checkpoints. */
async function runningCluster(pinned) {
  const on = pinned ? { on: 'gateway' } : {};
  const cluster = simulatedCluster(
    (input) =>
      input
        .pipe('before', count, on)
        .buffer('spill', { ...on, ...SMALL_LOG })
        .pipe('after', count),
    {},
    { ...on, ...SMALL_LOG },
  );
  cluster.sent = 0;
  cluster.sendNext = () => cluster.send({ n: cluster.sent++, counts: [], padding: PADDING });
  cluster.feed = async (readings) => {
    for (let i = 0; i < readings; i++) {
      cluster.sendNext();
      await cluster.pass(200);
    }
  };
  await cluster.start();
  await cluster.feed(30);
  return cluster;
}

async function stoppedCluster(pinned) {
  const cluster = await runningCluster(pinned);
  cluster.isSinkUp = false;
  await cluster.feed(10);
  await cluster.stop();
  cluster.isSinkUp = true;
  for (let batch = 0; batch < 4; batch++) {
    for (let i = 0; i < 4; i++) cluster.sendNext();
    cluster.startNode();
    await cluster.pass(2_000);
    cluster.killNode();
  }
  return cluster;
}

/** Every stored file, as its path and the map that holds it. */
const filesOf = ({ disk, gatewayDisk }) => [
  ...[disk, gatewayDisk].flatMap(({ blobs }) =>
    [...blobs.keys()].map((name) => ({ path: name, name, within: blobs })),
  ),
  ...[...gatewayDisk.folders].flatMap(([folder, { current }]) =>
    [...current.keys()].map((name) => ({ path: `${folder}/${name}`, name, within: current })),
  ),
];

const DAMAGES = {
  changed(bytes, dice) {
    // Headers are a small share of the bytes, and the most delicate.
    const at = dice.integer(0, Math.min(bytes.length, dice.pick([30, Infinity])) - 1);
    return bytes.map((byte, i) => (i === at ? byte ^ dice.integer(1, 255) : byte));
  },
  shortened: (bytes, dice) => bytes.subarray(0, dice.integer(0, Math.max(0, bytes.length - 1))),
  emptied: () => Buffer.alloc(0),
  deleted: () => undefined,
};

/** Starts again, and gives the counts of a last reading, beside what was sent less what the status says was dropped. */
async function resume(cluster) {
  cluster.lines.length = 0;
  await cluster.start();
  await cluster.pass(5_000);
  if (cluster.failure) return { refusal: cluster.failure };
  await cluster.feed(1);
  await cluster.pass(5_000);
  const { tasks } = cluster.status();
  const dropped = (step) => tasks.find(({ id }) => id === `${step}#0`).dropped;
  const all = tasks.reduce((sum, task) => sum + task.dropped, 0);
  const last = cluster.results.at(-1);
  return {
    n: last.n,
    counts: last.counts,
    expected: [cluster.sent - dropped('in'), cluster.sent - all],
    dropped: all,
  };
}

it.each(Array.from({ length: SEEDS }, (_, seed) => seed))(
  'accounts for damage to any file: seed %i',
  async (seed) => {
    const dice = new Dice(seed);
    const cluster = await stoppedCluster(dice.chance(0.5));
    const { path, name, within } = dice.pick(filesOf(cluster));
    const kind = dice.pick(Object.keys(DAMAGES));
    const damaged = DAMAGES[kind](Buffer.from(within.get(name)), dice);
    if (damaged) within.set(name, damaged);
    else within.delete(name);

    const { refusal, n, counts, expected, dropped } = await resume(cluster);
    const story = `${path} was ${kind}\n${cluster.lines.join('\n')}`;
    if (refusal) {
      // Both checkpoints need the file.
      expect([path, refusal], story).toEqual([
        expect.stringContaining('/checkpoints/'),
        expect.stringContaining('restore them from a backup'),
      ]);
      return;
    }
    expect([n, counts], story).toEqual([cluster.sent - 1, expected]);
    if (dropped > 0) expect(story).toMatch(new RegExp(`warn: .*\\b${dropped} records`));
    if (!/\.log$|\/checkpoints\//.test(path)) expect(dropped, story).toBe(0);
  },
);

it.each([false, true])(
  'counts nothing twice behind a buffer when the newest checkpoint is lost (pinned: %s)',
  async (pinned) => {
    const cluster = await runningCluster(pinned);
    const { blobs } = pinned ? cluster.gatewayDisk : cluster.disk;
    const checkpoints = () => [...blobs].filter(([name]) => name.includes('/checkpoints/'));
    await cluster.pass(3_000);
    const older = checkpoints();
    for (let i = 0; i < 10; i++) cluster.sendNext();
    await cluster.pass(3_000);
    cluster.killNode();
    await cluster.stop();
    expect(cluster.results).toHaveLength(40);

    for (const [name] of checkpoints()) blobs.delete(name);
    for (const [name, bytes] of older) blobs.set(name, bytes);
    expect(await resume(cluster)).toMatchObject({ counts: [41, 41], dropped: 0 });
  },
);

it('says how many readings the state lacks when every checkpoint is deleted after the logs were trimmed', async () => {
  const cluster = await stoppedCluster(false);
  for (const { path, name, within } of filesOf(cluster))
    if (path.includes('/checkpoints/')) within.delete(name);
  const [fromSource, fromBuffer] = ['source-in', 'buffer-spill'].map((log) =>
    cluster.gatewayDisk.firstPositionOf(log),
  );
  const { counts } = await resume(cluster);
  expect(fromSource).toBeGreaterThan(0);
  expect(counts).toEqual([cluster.sent - fromSource, cluster.sent - fromBuffer]);
  const drops = cluster
    .status()
    .tasks.filter(({ dropped }) => dropped > 0)
    .map(({ id, drops }) => [id, drops]);
  expect(drops).toEqual([
    ['in#0', { 'gone before a recovery': fromSource }],
    ['spill#0', { 'gone before a recovery': fromBuffer }],
  ]);
  expect(cluster.lines).toContainEqual(
    expect.stringContaining(`${fromSource} records that no checkpoint covers`),
  );
});
