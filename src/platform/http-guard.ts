import type { IncomingMessage } from 'node:http';

const LOOPBACK_HOST = /^(localhost|127(\.\d{1,3}){3}|\[::1\])(:\d{1,5})?$/;

/**
 * Whether a request (or WebSocket upgrade) comes from a program or from one of our own pages.
 *
 * Listening on loopback is not enough, because the user's browser will call us for any site. Such a call
 * shows in `Origin`, or in `Host` when the site has pointed its own name at 127.0.0.1.
 * `anyHost` is for a server that the user has opened to the network, whose names we cannot know.
 */
export function isTrustedRequest(
  request: Pick<IncomingMessage, 'headers'>,
  { anyHost = false }: { anyHost?: boolean } = {},
): boolean {
  const host = request.headers.host?.toLowerCase() ?? '';
  const origin = request.headers.origin?.toLowerCase();
  if (!anyHost && !LOOPBACK_HOST.test(host)) return false;
  return origin === undefined || origin === `http://${host}` || origin === `https://${host}`;
}
