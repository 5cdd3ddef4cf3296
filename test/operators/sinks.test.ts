import { readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { Rejection, RetryLater } from 'freshet';
import { toInflux, toJsonLines, toPostgres, toWebhook } from 'freshet/operators';
import { afterEach, describe, expect, it, vi } from 'vitest';
import { tempDir } from '../support/basics.js';
import { jsonLines } from '../support/cli.js';
import { failureOf, openSink } from '../support/in-process/open-sink.js';
import { recordingServer } from '../support/recording-server.js';

const reading = { sensor: 'cold room', name: 't', value: 4.5, time: 1_700_000_000_000.25 };
const linesIn = (...path) => jsonLines(readFileSync(join(...path), 'utf8'));

afterEach(() => vi.unstubAllEnvs());

describe('toWebhook', () => {
  it('posts JSON with a key that only a repeat shares', async () => {
    const { url, requests } = await recordingServer();
    const sink = await openSink(toWebhook({ url }));
    await sink.write([{ n: 1 }, 'text']);
    await sink.write([{ n: 1 }]);
    await (await openSink(toWebhook({ url }), { step: 'another' })).write([{ n: 1 }]);
    expect(requests.slice(0, 2).map(({ body }) => String(body))).toEqual([
      '{"id":"id-0","n":1}',
      '{"id":"id-1","value":"text"}',
    ]);
    const keys = requests.map(({ headers }) => headers['idempotency-key']);
    expect(keys.map((key) => keys.indexOf(key))).toEqual([0, 1, 0, 3]);
  });

  it('sends batches, and bodies of its own type', async () => {
    const { url, requests } = await recordingServer();
    await (await openSink(toWebhook({ url, batch: 10, body: (n) => n * 2 }))).write([1, 2]);
    await (
      await openSink(toWebhook({ url, body: (n) => `n=${n}`, headers: { 'Content-Type': 'a/b' } }))
    ).write([1]);
    expect(requests.map(({ body, headers }) => `${headers['content-type']} ${body}`)).toEqual([
      'application/json [2,4]',
      'a/b n=1',
    ]);
  });

  it.each([
    ...[400, 413, 422].map((status) => [status, {}, Rejection]),
    [409, {}, Error],
    ...[401, 403, 404, 408, 500, 503].map((status) => [status, {}, Error]),
    [429, {}, RetryLater, 5_000],
    [429, { 'retry-after': '7' }, RetryLater, 7_000],
    [413, { 'retry-after': '999999' }, RetryLater, 3_600_000],
    [
      503,
      { date: 'Mon, 01 Jan 2001 00:00:00 GMT', 'retry-after': 'Mon, 01 Jan 2001 00:01:00 GMT' },
      RetryLater,
      60_000,
    ],
  ])('sorts status %i with %j', async (status, headers, kind, afterMs) => {
    const { url } = await recordingServer(() => ({ status, headers, body: 'the reason' }));
    const error = await failureOf((await openSink(toWebhook({ url }))).write([1]));
    expect([error.constructor, error.afterMs]).toEqual([kind, afterMs]);
    expect(error.message).toMatch(new RegExp(`answered ${status}.*the reason`));
  });

  it.each([
    'Client sent an HTTP request to an HTTPS server.',
    '<html>\n<head><title>400 The plain HTTP request was sent to HTTPS port</title></head>',
  ])('waits, and asks for https, when the answer is %j', async (body) => {
    const { url } = await recordingServer(() => ({ status: 400, body }));
    const error = await failureOf((await openSink(toWebhook({ url }))).write([1]));
    expect([error.constructor, error.message]).toEqual([Error, expect.stringContaining('with https://')]);
  });

  it('does not follow a redirect', async () => {
    const elsewhere = await recordingServer();
    const { url } = await recordingServer(() => ({ status: 307, headers: { location: elsewhere.url } }));
    await expect((await openSink(toWebhook({ url }))).write([1])).rejects.toThrow('a redirect');
    expect(elsewhere.requests).toEqual([]);
  });

  it('reads secrets on the node, and keeps them out of messages', async () => {
    const server = await recordingServer(({ url, headers }) => ({
      status: 401,
      body: `${url} ${headers.authorization} ${headers.key}`,
    }));
    const file = join(tempDir(), 'token');
    const sink = toWebhook({ url: { env: 'HOOK' }, token: { file }, headers: { key: { env: 'KEY' } } });
    await expect(openSink(sink)).rejects.toThrow('the variable HOOK is not set');

    vi.stubEnv('HOOK', `${server.url}/secret-1?k=secret-2`).stubEnv('KEY', 'secret-3');
    writeFileSync(file, 'secret\n-4');
    await expect(openSink(sink)).rejects.toThrow(
      /^the header "authorization" has a character that HTTP does not allow$/,
    );
    writeFileSync(file, 'secret-4\n');
    const { write } = await openSink(sink);
    expect((await failureOf(write([1]))).message).toMatch(/refused: \/\*{3}\?k=\*{3} Bearer \*{3} \*{3}$/);
    expect(server.requests[0].headers).toMatchObject({ authorization: 'Bearer secret-4', key: 'secret-3' });
    await server.close();
    expect((await failureOf(write([1]))).message).toMatch(
      /^cannot reach the webhook at http:\/\/127.0.0.1:\d+: (?!.*secret)/,
    );
  });

  it('gives up a request when the engine calls it off', async () => {
    const timeout = new AbortController();
    const { url } = await recordingServer(() => new Promise(() => timeout.abort(new Error('too slow'))));
    const sink = await openSink(toWebhook({ url }));
    await expect(sink.write([1], { signal: timeout.signal })).rejects.toThrow('too slow');
  });
});

describe('toInflux', () => {
  it('uses the 2.x API for a bucket, and compresses a large batch', async () => {
    const { url, requests } = await recordingServer(() => ({ status: 204 }));
    vi.stubEnv('TOKEN', 'abcd');
    const sink = await openSink(
      toInflux({ url: `${url}/influx/`, org: 'a&b', bucket: 'c', token: { env: 'TOKEN' } }),
    );
    await sink.write(Array(100).fill(reading));
    const [{ url: target, headers, body }] = requests;
    expect(target).toBe('/influx/api/v2/write?org=a%26b&bucket=c&precision=us');
    expect(headers).toMatchObject({ authorization: 'Token abcd', 'content-encoding': 'gzip' });
    expect(String(gunzipSync(body)).split('\n')).toEqual(
      Array(100).fill('readings,sensor=cold\\ room t=4.5 1700000000000250'),
    );
  });

  it('sends a password in a header, and dates a point by when it was logged', async () => {
    const { url, requests } = await recordingServer(() => ({ status: 204 }));
    vi.stubEnv('PASSWORD', 'p');
    const point = (n) => ({ measurement: 'm', tags: { b: 1, a: 'x', c: '' }, fields: { n, none: NaN } });
    await (
      await openSink(toInflux({ url, database: 'd', username: 'u', password: { env: 'PASSWORD' }, point }))
    ).write([2n]);
    expect(requests[0]).toMatchObject({
      url: '/write?db=d&precision=u',
      headers: { authorization: `Basic ${btoa('u:p')}` },
    });
    expect(String(requests[0].body)).toBe('m,a=x,b=1 n=2i 1000000');
  });

  it.each([
    [{ value: NaN }, 'no field with a value'],
    [{ name: 'time' }, 'cannot be called "time"'],
    [{ time: 1.7e15 }, 'must be in milliseconds'],
    [{ value: {} }, 'must be a number, text or a boolean'],
  ])('rejects a reading with %o before sending anything', async (change, reason) => {
    const { url, requests } = await recordingServer();
    const sink = await openSink(toInflux({ url, database: 'd' }));
    const error = await failureOf(sink.write([reading, { ...reading, ...change }]));
    expect([error.constructor, error.message, requests]).toEqual([
      Rejection,
      expect.stringContaining(reason),
      [],
    ]);
  });

  it('refuses options that do not fit together, and a secret written out', () => {
    const url = 'http://127.0.0.1';
    expect(toInflux({ url }).problem).toContain('either database (1.x) or bucket (2.x)');
    expect(toInflux({ url, database: 'd', token: 'abcd' }).problem).toContain(
      '{ env: NAME } or { file: PATH }',
    );
  });
});

describe('toJsonLines', () => {
  it('writes what JSON lacks in a readable form, and rejects a cycle', async () => {
    const path = join(tempDir(), 'new/out.jsonl');
    const sink = await openSink(toJsonLines({ path }));
    await sink.write([{ bytes: Buffer.from('hi'), samples: Float32Array.of(1, 2), n: 3n }, 'a\nb']);
    const cycle = {};
    await expect(sink.write([1, Object.assign(cycle, { cycle })])).rejects.toThrow(Rejection);
    expect(linesIn(path)).toEqual([
      { id: 'id-0', bytes: 'aGk=', samples: [1, 2], n: '3' },
      { id: 'id-1', value: 'a\nb' },
    ]);
  });

  it.each([
    ['a torn line', '{"a":1}\n{"b":', '{"a":1}\n'],
    ['a long torn line', `{"a":1}\n{"b":"${'x'.repeat(200_000)}`, '{"a":1}\n'],
    ['zeros', '\0\0\0', ''],
    ['a whole line with no end', '{"a":1}', '{"a":1}\n'],
    ["someone else's text", 'notes', 'notes\n'],
  ])('goes on after %s', async (_, before, kept) => {
    const path = join(tempDir(), 'out.jsonl');
    writeFileSync(path, before);
    const sink = await openSink(toJsonLines({ path }));
    await sink.write([{}]);
    expect(readFileSync(path, 'utf8')).toBe(`${kept}{"id":"id-0"}\n`);
    expect(sink.warnings).toHaveLength(kept.startsWith(before) ? 0 : 1);
  });

  it('rotates by size across restarts, keeps the newest files, and survives their removal', async () => {
    const dir = tempDir();
    const open = (instance = 0) =>
      openSink(toJsonLines({ path: join(dir, 'out.jsonl'), maxBytes: 45, keep: 2 }), { instance });
    for (let n = 0; n < 7; n++) await (await open()).write([{ n }]);
    const files = readdirSync(dir).sort();
    expect(files).toEqual(['out.000002.jsonl', 'out.000003.jsonl', 'out.jsonl']);
    expect(files.flatMap((file) => linesIn(dir, file)).map(({ n }) => n)).toEqual([2, 3, 4, 5, 6]);

    const second = await open(1);
    await second.write([{}]);
    rmSync(dir, { recursive: true });
    await second.write([{}]);
    expect(linesIn(dir, 'out-1.jsonl')).toHaveLength(1);
  });
});

describe('under --simulate', () => {
  it.each([
    ['toWebhook', (url) => toWebhook({ url, token: { env: 'NOT_SET' } })],
    ['toInflux', (url) => toInflux({ url, database: 'd' })],
    ['toPostgres', (url) => toPostgres({ url: url.replace('http', 'postgres'), table: 't' })],
    ['toJsonLines', (_, dir) => toJsonLines({ path: join(dir, 'live.jsonl') })],
  ])('%s writes only to a file of its own, and says so', async (_, make) => {
    const [{ url, requests }, liveDir, storeDir] = [await recordingServer(), tempDir(), tempDir()];
    const sink = await openSink(make(url, liveDir), { simulated: true, storeDir });
    await sink.write([reading]);
    const path = join(storeDir, 'sinks/test/step.jsonl');
    expect(JSON.stringify(linesIn(path))).toContain('4.5');
    expect(sink.warnings).toEqual([expect.stringContaining(path)]);
    expect([requests, readdirSync(liveDir)]).toEqual([[], []]);
  });
});
