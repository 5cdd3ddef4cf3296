import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { openBlobStore } from 'freshet';
import { beforeAll, describe, expect, it } from 'vitest';
import { blobStoreSuite } from '../stores/blob-store-suite.js';
import { lacks, ROOT, until } from '../support/basics.js';
import { onCleanup, openScope } from '../support/cleanup.js';
import { jsonLines } from '../support/cli.js';
import { lacksPostgres, startPostgres } from '../support/postgres.js';
import { COUNTS, FLAWLESS, SENSORS, startSite } from '../support/standby.js';

const filesIn = (folder) =>
  readdirSync(folder, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => readFileSync(join(entry.path, entry.name), 'latin1'));

describe.skipIf(lacksPostgres() || lacks('mosquitto'))('with checkpoints in PostgreSQL', () => {
  let database;
  let tables = 0;
  beforeAll(() => openScope(async () => void (database = await startPostgres())));

  blobStoreSuite(() => openBlobStore(`${database.url}?table=blobs${++tables}`));

  it('two servers take turns through a kill, a pause, an outage and a stop, and lose nothing', async () => {
    const site = await startSite(database.url);
    const first = site.serve();
    await first.isOpen();
    const [second, stranger] = [site.serve(), site.serve(undefined, { FRESHET_KEY: 'ab'.repeat(32) })];
    for (const file of [COUNTS, join(ROOT, 'test/fixtures/standby-tied.ts')])
      expect(await first.verb('deploy', file)).toMatchObject({ code: 0 });
    site.startReadings();
    await site.flows();

    // Queries, and the standby's account of itself.
    const route = async (path) => (await first.get(`/topologies/counts/api/state/${path}`)).json();
    for (const sensor of SENSORS) {
      const entry = { key: sensor, value: { sensor, n: expect.any(Number) } };
      expect(await route(`last?key=${encodeURIComponent(sensor)}`)).toEqual(entry);
      if (sensor !== '..') expect(await route(`last/${encodeURIComponent(sensor)}`)).toEqual(entry);
    }
    expect((await route('last/hall/1')).key).toBe('hall/1');
    for (const [path, status] of Object.entries({
      'last/none': 404,
      'out/x': 404,
      'last?limit=0': 400,
      'last/%ff': 400,
    }))
      expect((await first.get(`/topologies/counts/api/state/${path}`)).status).toBe(status);
    expect(jsonLines((await first.verb('state', 'get', 'counts', 'last', '..')).stdout)).toMatchObject([
      { key: '..' },
    ]);
    expect(await first.verb('state', 'get', 'counts', 'last', 'none')).toMatchObject({ code: 1, stdout: '' });

    expect([await stranger.exited, stranger.stderr]).toEqual([
      1,
      expect.stringContaining('another cluster key'),
    ]);
    await second.standsBy(first);
    await second.started((output) => output.includes('"tied" needs the log of "in"'));
    const leader = expect.stringContaining(first.dataDir);
    const health = await second.get('/healthz');
    expect([health.status, await health.text()]).toEqual([503, leader]);
    expect(jsonLines((await second.verb('status')).stdout)).toMatchObject([
      { topology: 'counts', state: 'standby', leader, health: { state: 'ok' } },
      { topology: 'tied', state: 'standby', health: { state: 'degraded' } },
    ]);
    expect(await second.verb('stop', 'counts')).toMatchObject({ code: 1, stderr: leader });
    const sealKeyOf = ({ dataDir }) => readFileSync(join(dataDir, 'keys/seal.key'), 'utf8');
    expect(sealKeyOf(second)).toBe(sealKeyOf(first));

    // A kill.
    await first.kill();
    await until(() => second.output.includes('now leads'));
    await site.flows();
    const states = async (server) =>
      (await (await server.get('/api/topologies')).json()).map(({ state }) => state);
    expect((await states(second))[1]).toBe('failed');
    const third = site.serve(first.dataDir);
    await third.standsBy(second);

    // A pause. What the sleeper would write to a sink is older than what has been written since.
    process.kill(second.pid, 'SIGSTOP');
    onCleanup(() => void (second.hasExited || process.kill(second.pid, 'SIGCONT')));
    await until(() => third.output.includes('now leads'));
    await until(async () => (await states(third)).join() === 'running,running');
    await site.flows();
    const records = () =>
      database.query(
        `SELECT name, written FROM freshet_blobs WHERE encode(name, 'escape') ~ '/(job/|homes|holders)' ORDER BY name`,
      );
    const [before, written] = [await records(), site.results().length];
    process.kill(second.pid, 'SIGCONT');
    await second.standsBy(third, 2);
    await site.flows();
    expect(await records()).toEqual(before);
    const since = site
      .results()
      .slice(written)
      .map(({ n }) => n);
    expect(since).toEqual(since.map((_, i) => since[0] + i));

    // An outage of the store, which outlasts the lease.
    await database.stop();
    const lapsed = site.results().length + 250;
    await until(() => site.results().length > lapsed);
    await database.start();

    // A stop.
    await second.standsBy(third, 3);
    expect(await third.stop('SIGTERM')).toBe(0);
    await site.flows();
    expect(await site.audit(second)).toEqual(FLAWLESS);

    expect(await second.verb('stop', 'counts')).toMatchObject({ code: 0 });
    const stopped = await (await second.get('/topologies/counts/api/state/last')).json();
    expect(stopped.entries.length).toBeGreaterThan(0);
    const shown = [first, second, third].flatMap((server) => [server.output, ...filesIn(server.dataDir)]);
    expect(shown.filter((text) => text.includes(database.password))).toEqual([]);
  });
});
