import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { request } from 'node:http';
import { join } from 'node:path';
import { PlannerThread } from 'freshet/planner';
import { describe, expect, it, onTestFinished } from 'vitest';
import WebSocket from 'ws';
import { generate } from '../../bench/placement/problems.js';
import { servePlanner } from '../../src/planner-service/service.js';
import { ROOT, tempDir, until } from '../support/basics.js';
import { freshet, jsonLines, spawnVerb } from '../support/cli.js';

const FILE = 'examples/planner/camera.json';
const text = readFileSync(join(ROOT, FILE), 'utf8');
const NO_TIME_LIMIT = ['--time-limit', '1e9'];

describe('freshet plan', () => {
  it('reads UTF-16 with CRLF, prints a line after each change, and draws the last plan', async () => {
    const [file, svg] = ['problem.json', 'plan.svg'].map((name) => join(tempDir(), name));
    writeFileSync(file, `\ufeff${text.replaceAll('\n', '\r\n')}`, 'utf16le');
    const changes = ['--changes', 'examples/planner/camera.changes.jsonl'];
    const { stdout } = await freshet(['plan', file, ...changes, ...NO_TIME_LIMIT, '--json', '--svg', svg]);
    const plans = jsonLines(stdout);
    expect(plans.map(({ placement }) => placement.detect)).toEqual(['gateway', 'cloud', 'gpu', 'cloud']);
    expect(plans[0]).toMatchObject({ cost: 49, optimal: true, lowerBound: 49, ms: expect.any(Number) });
    expect(readFileSync(svg, 'utf8')).toContain('cost 127.1 (max), optimal');
  });

  it('names the line of a change that cannot be made', async () => {
    const input = '\n{"leave": "mist"}\n';
    const { code, stdout, stderr } = await freshet(['plan', FILE, '--changes', '-', ...NO_TIME_LIMIT], {
      input,
    });
    expect(stdout).toContain('critical path: capture -> shrink -> archive');
    expect(stderr).toBe('freshet: -, line 2: the change names an unknown device "mist"\n');
    expect(code).toBe(1);
  });

  it('serves until it is told to stop', async () => {
    const service = spawnVerb(['plan', '--serve', '--port', '0', '--json', ...NO_TIME_LIMIT]);
    const { url } = await until(() => JSON.parse(service.stdout));
    expect(await call(`${url}/?aggregate=sum`)).toMatchObject({ status: 200, cost: 96, optimal: true });
    expect(await service.stop('SIGTERM')).toBe(0);
  });
});

async function call(url, { body = text, method = 'POST', headers } = {}) {
  const [response] = await once(request(url, { method, headers, agent: false }).end(body), 'response');
  return { status: response.statusCode, ...JSON.parse(Buffer.concat(await response.toArray())) };
}

async function start(options) {
  const service = await servePlanner({ port: 0, planning: { timeLimitMs: Infinity }, ...options });
  onTestFinished(() => service.close());
  return service.url;
}

describe('the service', () => {
  it('answers changes on a socket in order, and carries on after a bad one', async () => {
    const socket = new WebSocket(await start());
    const replies = [];
    socket.on('message', (data) => replies.push(JSON.parse(data)));
    await once(socket, 'open');
    for (const message of [text, '{', '{"leave":"camera"}', '{"scale":"detect","by":10}'])
      socket.send(message);
    await until(() => replies.length === 4);
    expect(replies).toMatchObject([
      { cost: 49 },
      { error: expect.stringContaining('not JSON') },
      { error: expect.stringContaining('"capture" has nowhere to run') },
      { placement: { detect: 'cloud' }, revisited: expect.any(Number) },
    ]);
  });

  it('refuses other sites, large bodies and bad requests', async () => {
    const url = await start({ maxBytes: 5_000 });
    expect((await call(url, { headers: { origin: 'https://other.example' } })).status).toBe(403);
    expect((await call(url, { headers: { host: 'other.example' } })).status).toBe(403);
    expect((await call(url, { body: ' '.repeat(5_001) })).status).toBe(413);
    expect((await call(url, { method: 'GET', body: '' })).status).toBe(405);
    expect(await call(`${url}/?kappa=x`)).toMatchObject({
      status: 400,
      error: expect.stringContaining('kappa'),
    });
    expect(await call(url, { body: '[]' })).toMatchObject({ status: 400, reason: 'invalid' });

    const [refusal] = await once(new WebSocket(url, { origin: 'https://other.example' }), 'error');
    expect(refusal.message).toContain('403');
    const socket = new WebSocket(url);
    await once(socket, 'open');
    socket.send(' '.repeat(5_001));
    expect((await once(socket, 'close'))[0]).toBe(1009);
  });

  it('frees the place of a client that leaves', async () => {
    const url = await start({ maxClients: 1 });
    const socket = new WebSocket(url);
    await once(socket, 'open');
    expect((await call(url)).status).toBe(503);
    socket.close();
    await until(async () => (await call(url)).status === 200);
  });
});

it("a planner's thread leaves the event loop free, and can be closed in the middle of a search", async () => {
  const thread = new PlannerThread({ algorithm: 'exhaustive', timeLimitMs: Infinity });
  expect((await thread.update(JSON.parse(text))).cost).toBe(49);
  const endless = thread.update(generate('stats', 'tree', 255, 1)).catch((error) => error.message);
  await new Promise(setImmediate);
  await thread.close();
  expect(await endless).toBe('the planner was closed');
});
