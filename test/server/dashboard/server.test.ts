import { spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { request } from 'node:http';
import { buffer } from 'node:stream/consumers';
import { gunzipSync } from 'node:zlib';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { FreshetError } from '../../../src/platform/errors.js';
import { findProgram, lacks } from '../../support/basics.js';
import { startDashboard } from './serve-status.js';
import { health, fleet, latency, log, node, status, task } from './statuses.js';

async function serve(options = {}) {
  const lines = [];
  const dashboard = await startDashboard({
    host: '127.0.0.1',
    port: 0,
    portWasAsked: true,
    status,
    log: (_, line) => lines.push(line),
    ...options,
  });
  onTestFinished(dashboard.close);

  // Not fetch, which tidies paths and will not set Host.
  async function ask(path, { body, ...more } = {}) {
    const [response] = await once(
      request(dashboard.url, { path, agent: false, ...more }).end(body),
      'response',
    );
    const bytes = await buffer(response);
    return { code: response.statusCode, headers: response.headers, bytes, text: bytes.toString() };
  }
  return { ...dashboard, ask, lines, port: Number(new URL(dashboard.url).port) };
}

describe('routes', () => {
  it('gives the status, compressed for those who accept that', async () => {
    const { ask } = await serve();
    expect(JSON.parse((await ask('/api/status?x=1')).text)).toEqual(status());
    const accepting = (encodings) => ask('/api/status', { headers: { 'accept-encoding': encodings } });
    expect(JSON.parse(gunzipSync((await accepting('br, gzip;q=0.5')).bytes))).toEqual(status());
    expect(JSON.parse((await accepting('gzip;q=0, br')).text)).toEqual(status());
    expect(await ask('/api/status', { method: 'HEAD' })).toMatchObject({ code: 200, text: '' });
  });

  it('reads the status only when asked for it', async () => {
    const read = vi.fn(() => status());
    const { ask } = await serve({ status: read });
    await ask('/');
    expect(read).not.toHaveBeenCalled();
    await ask('/healthz');
    expect(read).toHaveBeenCalledOnce();
  });

  it.each([
    [{ ready: true }, 200, 'ready'],
    [{ ready: true, health: health('degraded', 'slow') }, 200, 'ready'],
    [{ ready: true, health: health('failing', 'in is full') }, 503, 'failing: in is full'],
    [{}, 503, 'not ready: the run is starting or stopping'],
    [
      { nodes: [node('fog', { state: 'down' })], tasks: [task('a#0', null), task('a#1', null)] },
      503,
      'not ready: node fog is down; no node runs a',
    ],
    [{ logs: [log('in', 'edge', { connected: false })] }, 503, 'not ready: in is not connected to its input'],
    [
      { nodes: [...'abcdef'].map((id) => node(id, { state: 'starting' })) },
      503,
      'not ready: node a is starting; node b is starting; node c is starting; node d is starting; and 2 more',
    ],
  ])('tells its health (%#)', async (changes, code, line) => {
    const { ask } = await serve({ status: () => status({ ready: false, ...changes }) });
    expect(await ask('/healthz')).toMatchObject({ code, text: `${line}\n` });
  });

  it('serves the page and all that it names, under a policy that allows nothing else', async () => {
    const { ask } = await serve();
    const page = await ask('/');
    expect(page.headers['content-security-policy']).toMatch(/^default-src 'none'/);
    expect(page.headers['content-security-policy']).not.toMatch(/unsafe|\*|http/);
    const named = page.text.match(/assets\/[\w/.-]+/g);
    expect(named).toEqual(expect.arrayContaining(['assets/main.js', 'assets/lib/dagre.js']));
    for (const path of named) expect([path, (await ask(`/${path}`)).code]).toEqual([path, 200]);
  });

  it.each([
    '/nothing',
    '/assets/none.js',
    '/assets/../server.js',
    '/assets/%2e%2e/server.js',
    '/assets/lib/../../server.js',
    '//',
    '/%',
  ])('has nothing at %s', async (path) => expect((await (await serve()).ask(path)).code).toBe(404));

  it('outlives a status that fails, and logs why', async () => {
    const read = vi
      .fn(() => status())
      .mockImplementationOnce(() => {
        throw new Error('no plan');
      });
    const { ask, lines } = await serve({ status: read });
    expect((await ask('/api/status')).code).toBe(500);
    expect(lines).toEqual([expect.stringContaining('no plan')]);
    expect((await ask('/api/status')).code).toBe(200);
  });
});

describe('metrics', () => {
  const scrape = async (given) => (await (await serve({ status: () => given })).ask('/metrics')).text;
  const starting = status({
    ready: false,
    nodes: [node('a "b"\\\n', { state: 'starting', cpu: null, ram: null, rssBytes: null, clock: null })],
    tasks: [task('lost#0', null)],
    latency: latency(0),
    recentLatency: latency(0),
    sinks: [{ id: 'out', health: health(), predicted: null, latency: latency(0), latest: [] }],
  });

  it('are in base units', async () => {
    expect((await scrape(status())).replace(/,?topology="demo"/g, '').split('\n')).toEqual(
      expect.arrayContaining([
        'freshet_ready{} 1',
        'freshet_latency_seconds{quantile="0.5"} 0.003',
        'freshet_latency_seconds_sum{} 0.25',
        'freshet_latency_seconds_count{} 100',
        'freshet_sink_latency_seconds{sink="out",quantile="0.99"} 0.008',
        'freshet_node_cpu_ratio{node="edge"} 0.12',
        'freshet_node_clock_offset_seconds{node="edge"} -0.25',
        '# TYPE freshet_task_drops_total counter',
        'freshet_task_drops_total{task="parse#0",step="parse",reason="late"} 3',
        'freshet_link_sent_bytes_total{from="edge",to="cloud"} 5000',
      ]),
    );
  });

  it('leave out what is not known, and give no false zero for latency', async () => {
    const text = await scrape(starting);
    expect(text).not.toMatch(/node_cpu|predicted/);
    expect(text).toMatch(/^freshet_latency_seconds\{quantile="0.5".*\} nan$/im);
  });

  it('do not vary with the sensors', async () => {
    const rejected = [{ time: 0, step: 'parse', reason: 'bad', topic: 'sensors/b', payload: '' }];
    const sinks = [
      {
        ...status().sinks[0],
        latest: [
          { sensor: 'b', value: 1 },
          { sensor: 'c', value: 2 },
        ],
      },
    ];
    expect(await scrape(status({ rejected, sinks }))).toBe(await scrape(status()));
  });

  it.skipIf(lacks('promtool'))('pass promtool', async () => {
    for (const given of [status(), starting, fleet()]) {
      const input = await scrape(given);
      const checked = spawnSync(findProgram('promtool'), ['check', 'metrics'], { input, encoding: 'utf8' });
      expect(checked).toMatchObject({ status: 0, stderr: '' });
    }
  });
});

describe('guards', () => {
  it.each([
    [403, { headers: { host: 'elsewhere.example' } }],
    [403, { headers: { origin: 'http://elsewhere.example' } }],
    [403, { headers: { origin: 'null' } }],
    [405, { method: 'POST', body: '{}' }],
    [405, { method: 'DELETE' }],
    [413, { headers: { 'content-length': 2 ** 30 } }],
    [413, { headers: { 'transfer-encoding': 'chunked' } }],
  ])('answers %i to %j', async (code, options) => {
    const { ask } = await serve();
    for (const path of ['/', '/api/status', '/metrics']) expect((await ask(path, options)).code).toBe(code);
  });

  it('answers its own page', async () => {
    const { ask, url } = await serve();
    expect((await ask('/api/status', { headers: { origin: url } })).code).toBe(200);
  });

  it.each([undefined, { username: 'me', password: '' }])(
    'stays on loopback with the login %j',
    async (credentials) => {
      await expect(serve({ host: '0.0.0.0', credentials })).rejects.toThrow(
        /FRESHET_HTTP_USERNAME and FRESHET_HTTP_PASSWORD/,
      );
    },
  );

  it('asks for its login on every route, and then answers to any host name', async () => {
    const { ask } = await serve({ credentials: { username: 'me', password: 'pä:ss' } });
    for (const path of ['/', '/assets/main.js', '/api/status', '/metrics', '/healthz']) {
      expect(await ask(path)).toMatchObject({
        code: 401,
        headers: { 'www-authenticate': expect.stringMatching(/^Basic/) },
      });
      expect((await ask(path, { auth: 'me:pä' })).code).toBe(401);
      expect((await ask(path, { auth: 'you:pä:ss' })).code).toBe(401);
      expect((await ask(path, { auth: 'me:pä:ss', headers: { host: 'gateway.example' } })).code).toBe(200);
    }
    expect((await ask('/', { auth: 'me:pä:ss', headers: { origin: 'http://elsewhere.example' } })).code).toBe(
      403,
    );
  });
});

it('leaves a taken port, unless it was asked for', async () => {
  const { port } = await serve();
  const refusal = await serve({ port }).catch((error) => error);
  expect(refusal).toBeInstanceOf(FreshetError);
  expect(refusal.message).toBe(
    `port ${port} is taken, so the dashboard cannot start; choose a port with --http`,
  );
  const second = await serve({ port, portWasAsked: false });
  expect(second.lines).toEqual([expect.stringContaining(`the dashboard is on ${second.port}`)]);
  expect((await second.ask('/healthz')).code).toBe(200);
});
