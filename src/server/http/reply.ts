import type { IncomingMessage, OutgoingHttpHeaders, ServerResponse } from 'node:http';
import { pipeline } from 'node:stream/promises';
import { gzip } from 'node:zlib';

const COMPRESS_FROM_BYTES = 1024;

export interface Reply {
  code: number;
  type: string;
  /** An iterable is streamed, at the pace of the client. If it throws, the connection is cut. */
  body: string | Buffer | AsyncIterable<string | Uint8Array>;
  headers?: OutgoingHttpHeaders;
}

const COMMON_HEADERS: OutgoingHttpHeaders = {
  'cache-control': 'no-store',
  'content-security-policy': "default-src 'none'; frame-ancestors 'none'",
  'cross-origin-resource-policy': 'same-origin',
  'referrer-policy': 'no-referrer',
  'x-content-type-options': 'nosniff',
  vary: 'accept-encoding',
};

export function plain(code: number, line: string, headers?: OutgoingHttpHeaders): Reply {
  return { code, type: 'text/plain; charset=utf-8', body: `${line}\n`, headers };
}

export function json(value: unknown): Reply {
  return { code: 200, type: 'application/json', body: JSON.stringify(value) };
}

/** Closes the connection, so that the body of the refused request need not be read. */
export function refuse(code: number, reason: string, headers?: OutgoingHttpHeaders): Reply {
  return plain(code, reason, { connection: 'close', ...headers });
}

/** Compresses a long body, since an open page asks for the status each second, perhaps over a poor link. */
export function send(reply: Reply, request: IncomingMessage, response: ServerResponse): void {
  const { body: whole } = reply;
  if (typeof whole !== 'string' && !Buffer.isBuffer(whole)) {
    response.writeHead(reply.code, { ...COMMON_HEADERS, 'content-type': reply.type, ...reply.headers });
    return void pipeline(whole, response).catch(() => {});
  }
  const write = (body: string | Buffer, encoding: OutgoingHttpHeaders = {}): void => {
    const content = { 'content-type': reply.type, 'content-length': Buffer.byteLength(body), ...encoding };
    response.writeHead(reply.code, { ...COMMON_HEADERS, ...content, ...reply.headers }).end(body);
  };
  const acceptsGzip = /\bgzip\b(?!\s*;\s*q=0(\.0*)?\s*(,|$))/.test(request.headers['accept-encoding'] ?? '');
  if (!acceptsGzip || whole.length < COMPRESS_FROM_BYTES) return write(whole);
  gzip(whole, (error, packed) => (error ? write(whole) : write(packed, { 'content-encoding': 'gzip' })));
}
