import { connectPostgres, openTableStore, Rejection } from 'freshet';
import { sessionWindow, tableInsert, toPostgres, tumblingWindow } from 'freshet/operators';
import { testOperator } from 'freshet/testing';
import { readFileSync } from 'node:fs';
import { beforeAll, beforeEach, describe, expect, it, onTestFinished, vi } from 'vitest';
import * as coldRoom from '../../examples/cold-room/site.js';
import { tableStoreSuite } from '../stores/table-store-suite.js';
import { until } from '../support/basics.js';
import { openScope } from '../support/cleanup.js';
import { failureOf, openSink } from '../support/in-process/open-sink.js';
import { lacksPostgres, startPostgres } from '../support/postgres.js';

describe.skipIf(lacksPostgres())('PostgreSQL', () => {
  let server;
  beforeAll(() => openScope(async () => (server = await startPostgres())));

  const sinkTo = (table, options, context) =>
    openSink(toPostgres({ url: server.url, table, ...options }), context);
  const countOf = async (table) => (await server.query(`SELECT count(*)::int FROM ${table}`))[0].count;
  async function openTable(name) {
    const table = await openTableStore(server.url, name);
    onTestFinished(() => table.close());
    return table;
  }

  async function expectRetried(write, message) {
    const error = await failureOf(write);
    expect(error).not.toBeInstanceOf(Rejection);
    expect(error.message).toMatch(message);
    expect(error.message).not.toContain(server.password);
  }

  describe('as a table store', () => {
    tableStoreSuite(openTable);

    it("leaves a table that is not Freshet's alone", async () => {
      await server.query('CREATE TABLE theirs (n int)');
      await expectRetried((await openTable('theirs')).expire(Infinity, 1), /use toPostgres/);
    });
  });

  describe('toPostgres', () => {
    it('fills a table once, with times in ms and names as text', async () => {
      await server.query(`
        CREATE SCHEMA site;
        CREATE TABLE site."Cold ""room""" (
          at timestamptz, local timestamp, "a, b" text, extra jsonb, samples float8[], unit text DEFAULT 'C',
          UNIQUE (at, "a, b"))`);
      const name = "'); DROP TABLE x; -- $1 \\ 冷";
      const row = ({ time, unit }) => ({
        at: time,
        local: new Date(time),
        'a, b': name,
        extra: [1],
        samples: Float32Array.of(1, 2),
        unit,
      });
      const sink = await sinkTo('site.Cold "room"', { row });
      const values = [{ time: 1_700_000_000_000.25 }, { time: 0, unit: null }];
      await sink.write(values);
      await sink.write(values);
      const stored = await server.query(`
        SELECT extract(epoch FROM at)::text AS at, local::text, "a, b", extra, samples, unit
        FROM site."Cold ""room""" ORDER BY 1`);
      const common = { 'a, b': name, extra: [1], samples: [1, 2] };
      expect(stored).toEqual([
        { ...common, at: '0.000000', local: '1970-01-01 00:00:00', unit: null },
        { ...common, at: '1700000000.000250', local: '2023-11-14 22:13:20', unit: 'C' },
      ]);
      expect(sink.warnings).toEqual([]);
    });

    describe.each([
      ['a plain key', 'UNIQUE (time, room)', ''],
      ['a deferrable key', 'UNIQUE (time, room) DEFERRABLE INITIALLY DEFERRED', ''],
      ['a rule', 'UNIQUE (time, room)', 'CREATE RULE told AS ON INSERT TO clash DO ALSO NOTIFY stored'],
    ])('on a table with %s', (_, key, more) => {
      beforeEach(() =>
        server.query(`DROP TABLE IF EXISTS clash;
          CREATE TABLE clash (time timestamptz, room char(4), sum numeric(6, 1), extra json, ${key}); ${more}`),
      );
      const row = ({ time = 0, sum }) => ({ time, room: 'a', sum, extra: { a: 1 } });
      const sums = async () =>
        (await server.query('SELECT sum::real FROM clash ORDER BY time')).map(({ sum }) => sum);

      it('skips a true repeat, and rejects another row with its key', async () => {
        const sink = await sinkTo('clash', { row });
        await sink.write([{ sum: 1.54 }]);
        await sink.write([{ sum: 1.54 }, { time: 1, sum: 2 }, { time: 2 }]);
        for (const mayRepeat of [false, true])
          await expect(sink.write([{ sum: 9 }], { mayRepeat })).rejects.toThrow(/holds a different row/);
        await expect(
          sink.write([
            { time: 3, sum: 1 },
            { time: 3, sum: 2 },
          ]),
        ).rejects.toThrow(Rejection);
        expect(await sums()).toEqual([1.5, 2, null]);
      });

      it('updates under a replay or when asked to, and keeps the first when asked to', async () => {
        await (await sinkTo('clash', { row })).write([{ sum: 1 }]);
        const steps = [
          [{}, true, 2, 2],
          [{ onConflict: 'update' }, false, 3, 3],
          [{ onConflict: 'ignore' }, true, 4, 3],
          [{}, true, undefined, null],
        ];
        for (const [options, replaying, sum, stored] of steps) {
          await (await sinkTo('clash', { row, ...options }, { replaying })).write([{ sum }]);
          expect(await sums()).toEqual([stored]);
        }
      });

      it('ends on the last revision with no column for it, also after a recovery', async () => {
        const revisions = [0, 1, 2].map((revision) => ({ revision, sum: 10 + revision }));
        const sink = await sinkTo('clash', { row });
        for (const each of revisions) await sink.write([each]);
        expect(await sums()).toEqual([12]);
        await expect(sink.write(revisions, { mayRepeat: true })).rejects.toThrow(/two rows of a batch/);
        for (const each of revisions) await sink.write([each], { mayRepeat: true });
        await expect(sink.write([{ revision: 0, sum: 99 }])).rejects.toThrow(/holds a different row/);
        expect(await sums()).toEqual([12]);
      });
    });

    it('never goes back to a lower revision that the table can tell, and needs no column for one', async () => {
      await server.query(`CREATE TABLE revised (start int PRIMARY KEY, sum int, revision int);
        CREATE TABLE unrevised (start int PRIMARY KEY, sum int)`);
      const [revised, unrevised] = [await sinkTo('revised'), await sinkTo('unrevised')];
      for (const revision of [0, 2, 1, 0]) await revised.write([{ start: 1, sum: 10 + revision, revision }]);
      for (const revision of [0, 1]) await unrevised.write([{ start: 1, sum: 10 + revision, revision }]);
      expect(await server.query('SELECT sum FROM revised UNION ALL SELECT sum FROM unrevised')).toEqual([
        { sum: 12 },
        { sum: 11 },
      ]);
    });

    it('deletes the sessions that a merged one replaces, also after a recovery', async () => {
      await server.query('CREATE TABLE sessions (key text, start int, "end" int, UNIQUE (key, start))');
      const sink = await sinkTo('sessions');
      const spans = [
        { start: 1, end: 2 },
        { start: 5, end: 6 },
      ];
      const results = [
        { key: 'other', ...spans[1], revision: 0 },
        ...spans.map((span) => ({ key: 'k', ...span, revision: 0 })),
        { key: 'k', start: 1, end: 6, revision: 1, replaces: spans },
      ];
      for (const mayRepeat of [false, true]) {
        for (const result of results) await sink.write([result], { mayRepeat });
        expect(await server.query('SELECT * FROM sessions ORDER BY start')).toEqual([
          { key: 'k', start: 1, end: 6 },
          { key: 'other', start: 5, end: 6 },
        ]);
      }
    });

    it("ends on what real windows last gave, in the cold room's table and in one of sessions", async () => {
      await server.query(`${readFileSync('examples/cold-room/schema.sql', 'utf8')}
        CREATE TABLE bursts (time timestamptz, room text, celsius real, UNIQUE (time, room))`);
      vi.stubEnv('POSTGRES_URL', server.url);
      onTestFinished(() => vi.unstubAllEnvs());
      const row = ({ key, start, mean }) => ({ time: start, room: key, celsius: mean });
      const now = Date.UTC(2026, 0, 1);
      for (const [window, sink] of [
        [tumblingWindow({ sizeMs: 300_000 }), await openSink(coldRoom.postgres)],
        [sessionWindow({ gapMs: 100_000 }), await sinkTo('bursts', { row })],
      ]) {
        const h = await testOperator(window, { keyBy: () => 'dairy', now });
        // The last two come late: one joins two sessions, and one moves their start.
        for (const [second, value] of [
          [50, 1],
          [200, 2],
          [600, 9],
          [125, 3],
          [10, 10],
        ]) {
          await h.push({ sensor: 'probe', time: now + second * 1_000 + 0.123, value });
          await h.advance(600_000);
        }
        for (const mayRepeat of [false, true])
          for (const result of h.output) await sink.write([result], { mayRepeat });
      }
      const stored = await server.query(`SELECT to_char(time, 'MI:SS') AS at, mean FROM room_temperature
        UNION ALL SELECT to_char(time, 'MI:SS.US'), celsius FROM bursts ORDER BY 1`);
      expect(stored.map(({ at, mean }) => `${at} ${mean}`)).toEqual([
        '00:00 4',
        '00:10.000123 4',
        '10:00 9',
        '10:00.000123 9',
      ]);
    });

    it("tells a repeat under a key with an expression, through a view, and by the result's id", async () => {
      await server.query(`CREATE TABLE lowered (room text, n int); CREATE UNIQUE INDEX ON lowered (lower(room));
        CREATE VIEW seen AS SELECT * FROM lowered; CREATE TABLE named (id text PRIMARY KEY, n int)`);
      for (const table of ['lowered', 'seen']) {
        const sink = await sinkTo(table);
        await sink.write([{ room: 'A', n: null }]);
        await sink.write([
          { room: 'A', n: null },
          { room: table, n: 1 },
        ]);
        await expect(sink.write([{ room: 'a', n: 2 }])).rejects.toThrow(Rejection);
      }
      const named = await sinkTo('named', { row: (n, { id }) => ({ id, n }) });
      for (const n of [1, 2]) await named.write([n]);
      expect([await countOf('lowered'), await countOf('named WHERE n = 1')]).toEqual([3, 1]);
    });

    it('rejects the row that breaks a policy or a trigger, for a role that may only insert', async () => {
      await server.query(`
        CREATE ROLE writer LOGIN PASSWORD '${server.password}';
        CREATE TABLE guarded (n int PRIMARY KEY);
        ALTER TABLE guarded ENABLE ROW LEVEL SECURITY;
        CREATE POLICY no_ones ON guarded WITH CHECK (n <> 1);
        CREATE FUNCTION vet() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
          ASSERT NEW.n <> 2;
          IF NEW.n = 3 THEN RAISE 'no' USING ERRCODE = 'U0001'; END IF;
          RETURN NEW;
        END $$;
        CREATE TRIGGER vet BEFORE INSERT ON guarded FOR EACH ROW EXECUTE FUNCTION vet()`);
      const sink = await sinkTo('guarded', { url: server.url.replace('freshet:', 'writer:') });
      await expectRetried(sink.write([{ n: 0 }]), /permission denied/);
      await server.query('GRANT INSERT ON guarded TO writer');
      await sink.write([{ n: 0 }]);
      await sink.write([{ n: 0 }], { mayRepeat: true });
      for (const n of [0, 1, 2, 3]) await expect(sink.write([{ n }])).rejects.toThrow(Rejection);
      expect(await countOf('guarded')).toBe(1);
    });

    it('warns once when no unique key would stop a repeat', async () => {
      await server.query('CREATE TABLE numbered (id serial PRIMARY KEY, n int)');
      const sink = await sinkTo('numbered');
      await sink.write([{ n: 1 }]);
      await sink.write([{ n: 2 }]);
      expect(sink.warnings).toEqual([expect.stringContaining('no unique key among the columns written (n)')]);
    });

    it('rejects a row that can never be stored, and stores none of its batch', async () => {
      await server.query('CREATE TABLE strict (n int NOT NULL CHECK (n > 0), s text, at timestamptz)');
      const sink = await sinkTo('strict', { unknownColumn: 'reject' });
      const bad = [
        { n: 0 },
        { n: null },
        { n: 'x' },
        { n: 2 ** 40 },
        { n: 1, s: '\0' },
        { n: 1, at: NaN },
        { n: 1, other: 1 },
        {},
        7,
      ];
      for (const value of bad) await expect(sink.write([{ n: 1 }, value])).rejects.toThrow(Rejection);
      await sink.write([{ n: 1 }]);
      expect(await countOf('strict')).toBe(1);
    });

    it('writes more values than a statement takes, all or none', async () => {
      const columns = Array.from({ length: 40 }, (_, i) => `c${i}`);
      await server.query(`CREATE TABLE wide (${columns.map((column) => `${column} int`)})`);
      const sink = await sinkTo('wide', {
        row: (n) => Object.fromEntries(columns.map((column) => [column, n])),
      });
      const values = Array.from({ length: 1999 }, (_, i) => i);
      await expect(sink.write([...values, 'x'])).rejects.toThrow(Rejection);
      await sink.write(values);
      expect(await countOf('wide')).toBe(1999);
    });

    it('names a missing table or column, and goes on once it is there', async () => {
      const sink = await sinkTo('later');
      await expectRetried(sink.write([{ n: 1 }]), /no table "later"/);
      await server.query('CREATE TABLE later (m int)');
      await expectRetried(sink.write([{ n: 1 }]), /no column "n"/);
      await server.query('ALTER TABLE later ADD n int');
      await sink.write([{ n: 1 }]);
      expect(await countOf('later')).toBe(1);
    });

    it('waits for the partition of the present, and rejects a stray', async () => {
      await server.query(`
        CREATE TABLE parted (site text, at timestamptz DEFAULT now(), n int CHECK (n > 0)) PARTITION BY LIST (site);
        CREATE TABLE "North" PARTITION OF parted FOR VALUES IN ('north') PARTITION BY RANGE (at)`);
      const now = Date.UTC(2025, 0, 1);
      const row = (more) => [{ site: 'north', at: now, n: 1, ...more }];
      const sink = await sinkTo('parted');
      for (const at of [now, new Date(now), '2025-01-01 00:00:00+01', undefined])
        await expectRetried(sink.write(row({ at }), { now }), /parted has no partition/);
      for (const stray of [{ at: 0 }, { at: Date.UTC(2099, 0) }, { at: null }, { site: 'south' }])
        await expect(sink.write(row(stray), { now })).rejects.toThrow(Rejection);

      const patient = await sinkTo('parted', { missingPartition: 'wait' });
      await expectRetried(patient.write(row({ at: 0 }), { now }), /no partition/);
      const strict = await sinkTo('parted', { missingPartition: 'reject' });
      await expect(strict.write(row({}), { now })).rejects.toThrow(Rejection);

      await server.query(
        `CREATE TABLE recent PARTITION OF "North" FOR VALUES FROM ('2024-12-01') TO ('2025-02-01')`,
      );
      await expect(patient.write(row({ n: 0 }), { now })).rejects.toThrow(Rejection);
      await sink.write(row({}), { now });
      expect(await countOf('parted')).toBe(1);
    });

    it('names a wrong password without showing it', async () => {
      const sink = await sinkTo('any', { url: server.url.replace('@', '-wrong@') });
      await expectRetried(
        sink.write([{ n: 1 }]),
        /PostgreSQL at 127.0.0.1:\d+\/postgres: password authentication failed/,
      );
    });
  });

  it('leaves no connection open when it has no password to give', async () => {
    vi.stubEnv('PGPASSWORD', undefined);
    const sockets = () => process.getActiveResourcesInfo().filter((kind) => kind === 'TCPSocketWrap').length;
    const before = sockets();
    const database = await connectPostgres(server.url.replace(`:${server.password}`, ''));
    await expect(database.run([{ text: 'SELECT 1' }])).rejects.toThrow('it wants a password');
    // The server would hang up by itself after a minute.
    await vi.waitFor(() => expect(sockets()).toBeLessThanOrEqual(before), 30_000);
  });

  it('gives up a statement when it is called off', async () => {
    const database = await connectPostgres(server.url);
    onTestFinished(() => database.close());
    const timeout = new AbortController();
    const failure = failureOf(database.run([{ text: 'SELECT pg_sleep(1000)' }], timeout.signal));
    await until(() => countOf(`pg_stat_activity WHERE wait_event = 'PgSleep'`));
    timeout.abort(new Error('too slow'));
    expect((await failure).message).toContain('too slow');
    expect(await database.run([{ text: 'SELECT 1 AS n' }])).toEqual([{ n: 1 }]);
  });

  it('takes the same writers up again after an outage, with no row twice', async () => {
    await server.query('CREATE TABLE history (id text PRIMARY KEY)');
    const sinks = [
      await sinkTo('history', { row: (_, { id }) => ({ id }) }),
      await openSink(tableInsert({ url: server.url, table: 'outage' })),
    ];
    const rows = [1, 2].map((time) => ({ sensor: 's', time, values: {} }));
    for (const sink of sinks) await sink.write(rows.slice(0, 1));
    await server.stop();
    for (const sink of sinks) await expectRetried(sink.write(rows), /PostgreSQL at 127.0.0.1/);
    await server.start();
    for (const sink of sinks) await sink.write(rows);
    expect([await countOf('history'), await countOf('outage')]).toEqual([2, 2]);
  });
});
