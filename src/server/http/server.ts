// The HTTP API and the dashboard. The server has no timers, so it costs nothing between requests.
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
import { asset } from '../dashboard/assets.js';
import type { JobManager } from '../job-manager.js';
import { answerCommand, hasToken, refusalOfCommand } from './control.js';
import { plain, refuse, type Reply, send } from './reply.js';
import { JOB_ROUTES, matchRoute, SERVER_ROUTES } from './routes.js';

const TOPOLOGY_PATH = /^\/topologies\/([^/]+)(.*)$/s;
const MAX_CONNECTIONS = 256;
const REQUEST_TIMEOUT_MS = 10_000;

export interface HttpServerOptions extends ListenOptions {
  credentials?: Credentials;
  /** What a command must send. It also stands in for the login. */
  token: string;
  manager: JobManager;
}

export interface HttpServer {
  /** How a process on this machine reaches the dashboard. */
  url: string;
  close(): Promise<void>;
}

export async function startHttpServer(options: HttpServerOptions): Promise<HttpServer> {
  const { host, credentials, log } = options;
  if (!isLoopback(host) && !credentials?.password) {
    throw new FreshetError(
      `the dashboard listens on ${host} only with a login: set FRESHET_HTTP_USERNAME and FRESHET_HTTP_PASSWORD`,
    );
  }

  function replyToError({ url }: IncomingMessage, error: unknown): Reply {
    if (error instanceof FreshetError) return plain(409, error.message);
    if (error instanceof URIError) return plain(400, 'the path is not percent-encoded UTF-8');
    log('error', `the server could not answer ${url}: ${messageOf(error)}`);
    return plain(500, 'the request failed: see the log of the server');
  }

  const server = createServer({ requestTimeout: REQUEST_TIMEOUT_MS }, (request, response) => {
    void answer(request, options)
      .catch((error: unknown) => replyToError(request, error))
      .then((reply) => send(reply, request, response));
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

async function answer(request: IncomingMessage, options: HttpServerOptions): Promise<Reply> {
  const { manager, token, credentials } = options;
  const [, fullPath = '', search] = /^([^?]*)\??(.*)$/s.exec(request.url!)!;
  const [, name, rest] = TOPOLOGY_PATH.exec(fullPath) ?? [];
  const path = rest ?? fullPath;
  const isCommand = path.startsWith(CONTROL_PATH);
  const command = path.slice(CONTROL_PATH.length);
  const refusal = isCommand
    ? refusalOfCommand(command, request, token, Boolean(credentials?.password))
    : refusalOf(request, options);
  if (refusal) return refusal;
  if (!manager.isOpen) return refuse(503, 'not ready: the server is starting');
  // A standby lists the leader's topologies, and can be shut down.
  const isForLeader =
    name !== undefined || path === '/healthz' || (isCommand && path !== `${CONTROL_PATH}shutdown`);
  if (manager.standby && isForLeader) return refuse(503, manager.standby);

  const asked = name === undefined ? manager.only?.folder.name : decodeURIComponent(name);
  const job = asked === undefined ? undefined : manager.find(asked);
  if (asked !== undefined && !job) return refuse(404, 'there is no such topology: see /api/topologies');
  if (isCommand) return answerCommand(command, request, manager, job);
  // The page's links are relative, so its address must end in a slash.
  if (rest === '') return plain(308, 'moved', { location: `./${name}/` });

  const route =
    (job && matchRoute(JOB_ROUTES, job, path)) ??
    (name === undefined ? matchRoute(SERVER_ROUTES, manager, path) : undefined);
  const reply = await (route ? route(new URLSearchParams(search)) : asset(path));
  const status = job ? '/api/status' : '/api/topologies';
  return reply ?? plain(404, `there is nothing here: try /, ${status}, /metrics or /healthz`);
}

function refusalOf(request: IncomingMessage, { credentials, token }: HttpServerOptions): Reply | undefined {
  const { headers, method } = request;
  // With a login, DNS rebinding gains nothing, so any host name is allowed, as a proxy needs.
  if (!isTrustedRequest(request, { anyHost: Boolean(credentials?.password) })) {
    return refuse(403, 'requests from other sites, or for other host names, are refused');
  }
  if (credentials?.password && !isLoggedIn(request, credentials) && !hasToken(request, token)) {
    // The page polls, and a browser would prompt for each request that gets a Basic challenge.
    const challenge = headers['x-requested-with']
      ? 'Bearer realm="Freshet"'
      : 'Basic realm="Freshet", charset="UTF-8"';
    return refuse(401, 'a login is needed', { 'www-authenticate': challenge });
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
