import type { IncomingMessage, OutgoingHttpHeaders, ServerResponse } from 'node:http';
import { gzip } from 'node:zlib';

const COMPRESS_FROM_BYTES = 1024;

export interface Reply {
  code: number;
  type: string;
  body: string | Buffer;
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

/** Closes the connection, so that the body of the refused request need not be read. */
export function refuse(code: number, reason: string, headers?: OutgoingHttpHeaders): Reply {
  return plain(code, reason, { connection: 'close', ...headers });
}

/** Compresses a long body, since an open page asks for the status each second, perhaps over a poor link. */
export function send(reply: Reply, request: IncomingMessage, response: ServerResponse): void {
  const write = (body: string | Buffer, encoding: OutgoingHttpHeaders = {}): void => {
    const content = { 'content-type': reply.type, 'content-length': Buffer.byteLength(body), ...encoding };
    response.writeHead(reply.code, { ...COMMON_HEADERS, ...content, ...reply.headers }).end(body);
  };
  const acceptsGzip = /\bgzip\b(?!\s*;\s*q=0(\.0*)?\s*(,|$))/.test(request.headers['accept-encoding'] ?? '');
  if (!acceptsGzip || reply.body.length < COMPRESS_FROM_BYTES) return write(reply.body);
  gzip(reply.body, (error, packed) =>
    error ? write(reply.body) : write(packed, { 'content-encoding': 'gzip' }),
  );
}
