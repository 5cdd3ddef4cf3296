// The HTTP side of a run. The server has no timers, so it costs nothing between requests.
import { createServer, type IncomingMessage } from 'node:http';
import { FreshetError, messageOf } from '../../platform/errors.js';
import { isTrustedRequest } from '../../platform/http-guard.js';
import {
  type Credentials,
  hostInUrl,
  isLoopback,
  matchesSecret,
  listen,
  type ListenOptions,
} from '../../platform/listening.js';
import { CONTROL_PATH } from '../../protocol/control.js';
import type { Status } from '../../protocol/status.js';
import { type Control, answerCommand } from './control.js';
import { plain, refuse, type Reply, send } from './reply.js';
import { asset } from './assets.js';
import { whyNotReady, whyUnhealthy } from './page/readiness.js';

const MAX_CONNECTIONS = 256;
const REQUEST_TIMEOUT_MS = 10_000;

export interface DashboardOptions extends ListenOptions {
  credentials?: Credentials;
  control?: Control;
  status(): Status;
}

export interface Dashboard {
  /** How a process on this machine reaches the dashboard. */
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
        return await answerCommand(path.slice(CONTROL_PATH.length), request, control);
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

async function route(path: string, status: () => Status): Promise<Reply> {
  switch (path) {
    case '/api/status':
      return { code: 200, type: 'application/json', body: JSON.stringify(status()) };
    case '/healthz':
      return health(status());
    case '/metrics': {
      const { exposition } = await import('./metrics.js');
      return { code: 200, ...(await exposition(status())) };
    }
    default:
      return (
        (await asset(path)) ?? plain(404, 'there is nothing here: try /, /api/status, /metrics or /healthz')
      );
  }
}

function health(status: Status): Reply {
  const causes = [
    ...(status.ready ? [] : [`not ready: ${whyNotReady(status)}`]),
    ...(status.health.state === 'failing' ? [`failing: ${whyUnhealthy(status)}`] : []),
  ];
  return causes.length === 0 ? plain(200, 'ready') : plain(503, causes.join('\n'));
}

function refusalOf(request: IncomingMessage, { credentials }: DashboardOptions): Reply | undefined {
  const { headers, method } = request;
  // With a login, DNS rebinding gains nothing, so any host name is allowed, as a proxy needs.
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
  return matchesSecret(Buffer.from(given, 'base64'), `${username}:${password}`);
}
