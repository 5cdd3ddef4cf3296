// The only requests that change anything. They need a token that only the owner of the data directory can read.
import type { IncomingMessage } from 'node:http';
import { json as readJson } from 'node:stream/consumers';
import { isTrustedRequest } from '../../platform/http-guard.js';
import { matchesSecret } from '../../platform/listening.js';
import { type Command, JOB_COMMANDS, runCommand, SERVER_COMMANDS } from '../commands.js';
import type { JobManager } from '../job-manager.js';
import type { Job } from '../job/job.js';
import { json, refuse, type Reply } from './reply.js';

/** What the dashboard may ask for. */
const PAGE_COMMANDS: string[] = ['replayLetters', 'purgeLetters'] satisfies (keyof typeof JOB_COMMANDS)[];

export const hasToken = ({ headers }: IncomingMessage, token: string): boolean =>
  matchesSecret(Buffer.from(headers.authorization ?? ''), `Bearer ${token}`);

/** Commands need the token and not the login, which a browser sends unasked. `anyHost` is as for `isTrustedRequest`. */
export function refusalOfCommand(
  name: string,
  request: IncomingMessage,
  token: string,
  anyHost: boolean,
): Reply | undefined {
  if (request.headers.origin !== undefined) {
    if (!isTrustedRequest(request, { anyHost })) return refuse(403, 'commands from other sites are refused');
    if (!PAGE_COMMANDS.includes(name)) return refuse(403, 'a web page may only replay or purge dead letters');
    // Not 401, which would make the browser forget the dashboard's login.
    if (!hasToken(request, token))
      return refuse(403, "that is not the server's token, which changes each time the server starts");
  }
  if (!hasToken(request, token))
    return refuse(401, "a command needs the server's token", { 'www-authenticate': 'Bearer' });
  if (request.method !== 'POST') return refuse(405, 'a command must be a POST', { allow: 'POST' });
  return undefined;
}

/** Call `refusalOfCommand` first. */
export async function answerCommand(
  name: string,
  request: IncomingMessage,
  manager: JobManager,
  job: Job | undefined,
): Promise<Reply> {
  const [commands, target]: [Record<string, Command<unknown>>, unknown] =
    job && Object.hasOwn(JOB_COMMANDS, name) ? [JOB_COMMANDS, job] : [SERVER_COMMANDS, manager];
  if (!Object.hasOwn(commands, name)) return refuse(404, 'there is no such command');
  const command = commands[name]!;
  if (!(Number(request.headers['content-length']) <= command.maxBytes))
    return refuse(413, `this command must state its length, of at most ${command.maxBytes} bytes`);

  const argument = await readJson(request).catch(() => undefined);
  if (argument === undefined) return refuse(400, 'the body must be JSON');
  return json(await runCommand(command, target, argument, manager));
}
