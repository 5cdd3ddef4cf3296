import { once } from 'node:events';
import { createServer } from 'node:http';
import { buffer } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';

/**
 * An HTTP server on loopback, until the current test ends. It keeps `{ method, url, headers, body }` of each
 * request, and answers with the `{ status, headers, body }` that `answer(request)` gives.
 */
export async function recordingServer(answer = () => ({})) {
  const requests = [];
  const server = createServer(async (incoming, response) => {
    const { method, url, headers } = incoming;
    const request = { method, url, headers, body: await buffer(incoming).catch(() => Buffer.alloc(0)) };
    requests.push(request);
    const reply = await answer(request);
    response.writeHead(reply.status ?? 200, reply.headers).end(reply.body);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const close = () => new Promise((resolve) => server.close(resolve).closeAllConnections());
  onTestFinished(close);
  return { url: `http://127.0.0.1:${server.address().port}`, requests, close };
}
