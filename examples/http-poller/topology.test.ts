import { once } from 'node:events';
import { createServer } from 'node:http';
import { testContext, testTopology } from 'freshet/testing';
import { expect, onTestFinished, test } from 'vitest';
import { pollHttp } from './poll-http.js';
import { powerMeter } from './simulator.js';
import poller from './topology.js';

/** Starts a server that handles its requests with these functions in turn, and returns its URL. */
async function serve(...answers) {
  const server = createServer((_, response) => answers.shift()?.(response)).listen(0, '127.0.0.1');
  onTestFinished(() => server.close().closeAllConnections());
  await once(server, 'listening');
  return `http://127.0.0.1:${server.address().port}/status`;
}

/** Opens a source by hand, and stops it once it has logged `count` messages. */
async function take(source, count) {
  const stop = new AbortController();
  const seen = { messages: [], warnings: [], connected: [] };
  source.open(
    testContext({
      signal: stop.signal,
      room: async () => {},
      warn: (warning) => seen.warnings.push(warning),
      setConnected: (connected) => seen.connected.push(connected),
      accept: async (message) => seen.messages.push(message) === count && stop.abort(),
    }),
  );
  await once(stop.signal, 'abort');
  return seen;
}

test('polls through failures, and turns the answers into energy', async () => {
  const url = await serve(
    (response) => response.end('{"power": 100, "voltage": 230}'),
    (response) => response.writeHead(503).end(),
    (response) => response.end(Buffer.alloc(2 ** 21)),
    (response) => response.end('{"power": 500, "voltage": 230}'),
  );
  const { messages, warnings, connected } = await take(pollHttp('meter', url, 1), 2);
  expect(warnings).toEqual([expect.stringContaining('503'), expect.stringContaining('is over')]);
  expect(connected).toEqual([true, false, false, true]);

  const t = await testTopology(poller, { now: 0 });
  await t.push('meter', ...messages);
  await t.advance(60_000);
  expect(t.output('usage')).toEqual([{ time: 0, wattHours: 5, peakWatts: 500 }]);
});

test('runs on its simulator', async () => {
  const t = await testTopology(poller, { now: 0 });
  const { topic, payload } = await powerMeter.start(1)(0);
  await t.publish(topic, payload);
  await t.advance(60_000);
  expect(t.output('usage')[0].peakWatts).toBeGreaterThan(2_000);
});
