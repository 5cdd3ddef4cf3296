// The only requests that change a run. They need a token that only the owner of the data directory can read.
import type { IncomingMessage } from 'node:http';
import { json } from 'node:stream/consumers';
import { FreshetError } from '../../platform/errors.js';
import { matchesSecret } from '../../platform/listening.js';
import { plain, refuse, type Reply } from './reply.js';

const MAX_BODY_BYTES = 2 ** 20;

export interface Control {
  token: string;
  /** The handlers, by name. The message of a `FreshetError` is sent to the caller. */
  commands: Record<string, (argument: unknown) => Promise<unknown>>;
}

export async function answerCommand(
  name: string,
  request: IncomingMessage,
  { token, commands }: Control,
): Promise<Reply> {
  const { headers, method } = request;
  if (headers.origin !== undefined) return refuse(403, 'commands from web pages are refused');
  if (!matchesSecret(Buffer.from(headers.authorization ?? ''), `Bearer ${token}`))
    return refuse(401, "a command needs the run's token", { 'www-authenticate': 'Bearer' });
  if (method !== 'POST') return refuse(405, 'a command must be a POST', { allow: 'POST' });
  if (!Object.hasOwn(commands, name)) return refuse(404, 'there is no such command');
  if (!(Number(headers['content-length']) <= MAX_BODY_BYTES))
    return refuse(413, `a command must state its length, of at most ${MAX_BODY_BYTES} bytes`);

  const argument = await json(request).catch(() => undefined);
  if (argument === undefined) return refuse(400, 'the body must be JSON');
  try {
    return { code: 200, type: 'application/json', body: JSON.stringify(await commands[name]!(argument)) };
  } catch (error) {
    if (error instanceof FreshetError) return plain(409, error.message);
    throw error;
  }
}
