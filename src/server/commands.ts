// Commands to a live job over HTTP, both ends. They are authorised by a token file in the job's folder.
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync, rmSync } from 'node:fs';
import { type IncomingMessage, request } from 'node:http';
import { text } from 'node:stream/consumers';
import { z } from 'zod';
import type { Control } from './dashboard/control.js';
import { codeOf, FreshetError, messageOf } from '../platform/errors.js';
import { replaceFileSync } from '../platform/files.js';
import { type Commands, CONTROL_PATH } from '../protocol/control.js';
import { type JobFolder, pathIn } from './job-folder.js';

const tokenFileOf = (folder: JobFolder): string => pathIn(folder, 'control.token');

const letterFilter = z
  .strictObject({ steps: z.array(z.string()), ids: z.array(z.int()), from: z.number(), to: z.number() })
  .partial();

function checked<T>(schema: z.ZodType<T>, argument: unknown): T {
  const { data, error } = schema.safeParse(argument);
  if (error) throw new FreshetError(z.prettifyError(error));
  return data;
}

/** Makes a token for this run alone. `close` removes its file. */
export function offerCommands(folder: JobFolder, current: () => Commands): Control & { close(): void } {
  const token = randomBytes(32).toString('base64url');
  replaceFileSync(tokenFileOf(folder), token, { mode: 0o600 });
  return {
    token,
    commands: {
      replayLetters: (filter) => current().replayLetters(checked(letterFilter, filter)),
      purgeLetters: (filter) => current().purgeLetters(checked(letterFilter, filter)),
    } satisfies Record<keyof Commands, Control['commands'][string]>,
    close: () => rmSync(tokenFileOf(folder), { force: true }),
  };
}

function readToken(folder: JobFolder): string {
  try {
    return readFileSync(tokenFileOf(folder), 'utf8');
  } catch (error) {
    const cause = codeOf(error) === 'EACCES' ? 'only the user who started it may' : messageOf(error);
    throw new FreshetError(`cannot change the run of "${folder.name}": ${cause}`);
  }
}

/** Uses `node:http`, because `fetch` would time out on a long command. */
export async function sendCommand<Name extends keyof Commands>(
  folder: JobFolder,
  url: string,
  name: Name,
  argument: Parameters<Commands[Name]>[0],
): Promise<Awaited<ReturnType<Commands[Name]>>> {
  const headers = { authorization: `Bearer ${readToken(folder)}`, 'content-type': 'application/json' };
  const sent = request(url + CONTROL_PATH + name, { method: 'POST', headers, agent: false });
  const lost = (error: unknown): never => {
    throw new FreshetError(`lost touch with the run (${messageOf(error)}): it is safe to try again`);
  };
  const [response] = (await once(sent.end(JSON.stringify(argument)), 'response').catch(lost)) as [
    IncomingMessage,
  ];
  const body = await text(response).catch(lost);
  if (response.statusCode !== 200) throw new FreshetError(body.trim());
  return JSON.parse(body) as Awaited<ReturnType<Commands[Name]>>;
}
