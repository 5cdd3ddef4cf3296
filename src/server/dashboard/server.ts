// The HTTP side of a run. It only answers: it has no timer, so it costs nothing while nobody asks.
import { createServer, type IncomingMessage } from 'node:http';
import { FreshetError, messageOf } from '../../platform/errors.js';
import { isTrustedRequest } from '../../platform/http-guard.js';
import {
  type Credentials,
  hostInUrl,
  isLoopback,
  isSame,
  listen,
  type ListenOptions,
} from '../../platform/listening.js';
import { CONTROL_PATH } from '../../protocol/control.js';
import type { Status } from '../../protocol/status.js';
import { type Control, obey } from './control.js';
import { plain, type Reply, send } from './reply.js';
import { route } from './routes.js';

const MAX_CONNECTIONS = 256;
const REQUEST_TIMEOUT_MS = 10_000;

export interface DashboardOptions extends ListenOptions {
  credentials?: Credentials;
  control?: Control;
  status(): Status;
}

export interface Dashboard {
  /** How a process on this machine reaches it. */
  url: string;
  close(): Promise<void>;
}

export async function startDashboard(options: DashboardOptions): Promise<Dashboard> {
  const { host, credentials, control, log } = options;
  if (!isLoopback(host) && !credentials?.password) {
    throw new FreshetError(
      `the dashboard listens on ${host} only with a login: set FRESHET_HTTP_USERNAME and FRESHET_HTTP_PASSWORD`,
    );
  }

  async function answer(request: IncomingMessage): Promise<Reply> {
    const path = request.url!.split('?', 1)[0]!;
    try {
      if (control && path.startsWith(CONTROL_PATH))
        return await obey(path.slice(CONTROL_PATH.length), request, control);
      return refusalOf(request, options) ?? (await route(path, () => options.status()));
    } catch (error) {
      log('error', `the dashboard could not answer ${path}: ${messageOf(error)}`);
      return plain(500, 'the request failed: see the log of the run');
    }
  }

  const server = createServer({ requestTimeout: REQUEST_TIMEOUT_MS }, (request, response) => {
    void answer(request).then((reply) => send(reply, request, response));
  });
  server.maxConnections = MAX_CONNECTIONS;
  const port = await listen(server, options, { name: 'the dashboard', advice: 'choose a port with --http' });
  server.on('error', (error) => log('warn', `the dashboard refused a client: ${error.message}`));

  return {
    url: `http://${hostInUrl(host)}:${port}`,
    close: () =>
      new Promise((resolve) => {
        server.close(() => resolve());
        server.closeAllConnections();
      }),
  };
}

function refusalOf(request: IncomingMessage, { credentials }: DashboardOptions): Reply | undefined {
  const { headers, method } = request;
  // A refused request may have a body, which closing saves us from reading.
  const refuse = (code: number, reason: string, more = {}): Reply =>
    plain(code, reason, { connection: 'close', ...more });

  // With a login, a site that points its own name at us gains nothing, and a proxy may use any name.
  if (!isTrustedRequest(request, { anyHost: Boolean(credentials?.password) })) {
    return refuse(403, 'requests from other sites, or for other host names, are refused');
  }
  if (credentials?.password && !isLoggedIn(request, credentials)) {
    return refuse(401, 'a login is needed', { 'www-authenticate': 'Basic realm="Freshet", charset="UTF-8"' });
  }
  if (method !== 'GET' && method !== 'HEAD') {
    return refuse(405, 'only GET and HEAD are answered', { allow: 'GET, HEAD' });
  }
  if (headers['transfer-encoding'] || Number(headers['content-length']) > 0) {
    return refuse(413, 'a request may have no body');
  }
  return undefined;
}

function isLoggedIn({ headers }: IncomingMessage, { username, password }: Credentials): boolean {
  const given = /^basic +(\S+)$/i.exec(headers.authorization ?? '')?.[1] ?? '';
  return isSame(Buffer.from(given, 'base64'), `${username}:${password}`);
}
