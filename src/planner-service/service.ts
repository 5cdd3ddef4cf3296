// The planner over HTTP and WebSocket. Each request or socket has a thread, which ends when its client leaves.
import { once } from 'node:events';
import { createServer, STATUS_CODES, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import type { Duplex } from 'node:stream';
import { WebSocketServer, type WebSocket } from 'ws';
import { Serial } from '../platform/async.js';
import { messageOf } from '../platform/errors.js';
import { isTrustedRequest } from '../platform/http-guard.js';
import { parseJsonFile } from '../platform/json.js';
import { isObject } from '../planner/fields.js';
import { resolveSettings, type PlanOptions } from '../planner/options.js';
import { LIMITS, PlanningError, type Change, type Problem } from '../planner/problem.js';
import { PlannerThread } from './thread.js';

export interface ServiceOptions {
  /** 0 takes a free one. */
  port: number;
  /** A client's query string can override these, but not raise the time and memory limits. */
  planning?: PlanOptions;
  maxBytes?: number;
  maxClients?: number;
}

export interface PlannerService {
  url: string;
  close(): Promise<void>;
}

class HttpError extends Error {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

export async function servePlanner(options: ServiceOptions): Promise<PlannerService> {
  const { port, maxBytes = LIMITS.bytes, maxClients = 16 } = options;
  const defaults = resolveSettings(options.planning ?? {});
  const threads = new Set<PlannerThread>();

  function admit(request: IncomingMessage, connection: ServerResponse | Duplex): PlannerThread {
    if (!isTrustedRequest(request)) throw new HttpError(403, 'requests from other sites are refused');
    if (threads.size >= maxClients)
      throw new HttpError(503, `the planner is busy with ${maxClients} clients`);
    const asked = resolveSettings({ ...defaults, ...optionsIn(request) });
    const thread = new PlannerThread({
      ...asked,
      timeLimitMs: Math.min(asked.timeLimitMs, defaults.timeLimitMs),
      memoryLimitMb: Math.min(asked.memoryLimitMb, defaults.memoryLimitMb),
    });
    threads.add(thread);
    connection.once('close', () => {
      threads.delete(thread);
      void thread.close();
    });
    return thread;
  }

  async function answerPost(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const reply = (status: number, body: object): void => {
      response.writeHead(status, { 'content-type': 'application/json', allow: 'POST' });
      response.end(`${JSON.stringify(body)}\n`);
    };
    try {
      const thread = admit(request, response);
      if (request.method !== 'POST') throw new HttpError(405, 'POST a problem as JSON, or open a WebSocket');
      reply(200, await thread.update(parseJson(await readBody(request, maxBytes)) as Problem));
    } catch (error) {
      reply(statusOf(error), failureOf(error));
    }
  }

  const sockets = new WebSocketServer({ noServer: true, maxPayload: maxBytes });
  const server = createServer((request, response) => void answerPost(request, response));
  server.on('upgrade', (request, socket: Duplex, head) => {
    socket.on('error', () => socket.destroy());
    try {
      const thread = admit(request, socket);
      sockets.handleUpgrade(request, socket, head, (client) => answerMessages(client, thread));
    } catch (error) {
      const status = statusOf(error);
      const header = `HTTP/1.1 ${status} ${STATUS_CODES[status]}\r\nconnection: close\r\n\r\n`;
      socket.end(header + JSON.stringify(failureOf(error)), () => socket.destroy());
    }
  });
  await once(server.listen(port, '127.0.0.1'), 'listening');

  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    async close() {
      const closed = once(server.close(), 'close');
      for (const client of sockets.clients) client.terminate();
      server.closeAllConnections();
      await closed;
    },
  };
}

/** Answers each message in turn: a whole problem, or a change to the last one. */
function answerMessages(client: WebSocket, thread: PlannerThread): void {
  const turns = new Serial();
  let unanswered = 0;
  const answer = async (data: Buffer): Promise<object> => {
    const message = parseJson(data);
    const isChange = isObject(message) && ['scale', 'leave', 'join'].some((key) => key in message);
    return isChange ? thread.apply(message as Change) : thread.update(message as Problem);
  };
  // On an oversized or malformed frame, ws reports an error and closes the socket with the fitting code.
  client.on('error', () => undefined);
  client.on('message', (data: Buffer) => {
    // A client that sends faster than we plan, or does not read, waits instead of filling our memory.
    if (++unanswered > 1) client.pause();
    void turns.run(async () => {
      const reply = await answer(data).catch(failureOf);
      await new Promise((sent) => client.send(JSON.stringify(reply), sent));
      if (--unanswered <= 1) client.resume();
    });
  });
}

/** Query parameters, named as the flags of `plan` are. */
const PARAMETERS = new Map<string, (text: string) => object>([
  ['aggregate', (aggregate) => ({ aggregate })],
  ['algorithm', (algorithm) => ({ algorithm })],
  ['heuristic', (heuristic) => ({ heuristic })],
  ['kappa', (text) => ({ kappa: Number(text) })],
  ['time-limit', (text) => ({ timeLimitMs: Number(text) })],
  ['memory-limit', (text) => ({ memoryLimitMb: Number(text) })],
  ['from-scratch', (text) => ({ fromScratch: text !== 'false' })],
]);

function optionsIn({ url = '' }: IncomingMessage): PlanOptions {
  const options = {};
  for (const [name, text] of new URLSearchParams(url.split('?')[1])) {
    const read = PARAMETERS.get(name);
    if (!read)
      throw new HttpError(400, `unknown parameter "${name}" (known: ${[...PARAMETERS.keys()].join(', ')})`);
    Object.assign(options, read(text));
  }
  return options;
}

/** The rest of an oversized body is discarded as it comes, so that its sender can still read the refusal. */
function readBody(request: IncomingMessage, maxBytes: number): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    let size = 0;
    request.on('data', (chunk: Buffer) => {
      size += chunk.length;
      if (size <= maxBytes) chunks.push(chunk);
      else reject(new HttpError(413, `the problem is over ${maxBytes} bytes`));
    });
    request.on('end', () => resolve(Buffer.concat(chunks))).on('error', reject);
  });
}

function parseJson(bytes: Buffer): unknown {
  try {
    return parseJsonFile(bytes);
  } catch (error) {
    throw new PlanningError(messageOf(error));
  }
}

function statusOf(error: unknown): number {
  if (error instanceof HttpError) return error.status;
  return error instanceof PlanningError ? 400 : 500;
}

function failureOf(error: unknown): object {
  return { error: messageOf(error), ...(error instanceof PlanningError && { reason: error.reason }) };
}
