// The command line's side of the HTTP API. It finds a live `run` or `serve` by its record in the data directory.
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { type IncomingMessage, request } from 'node:http';
import { resolve } from 'node:path';
import { text } from 'node:stream/consumers';
import { codeOf, FreshetError, messageOf } from '../platform/errors.js';
import { CONTROL_PATH } from '../protocol/control.js';
import type { Command, JOB_COMMANDS, SERVER_COMMANDS } from './commands.js';
import { chooseJob, type JobFolder, jobFoldersIn, serverFolderOf } from './job-folder.js';
import { liveRunOf, tokenFileOf } from './run-record.js';

type Commands = typeof JOB_COMMANDS & typeof SERVER_COMMANDS;
type Signature<C> = C extends Command<never, infer Argument, infer Result> ? [Argument, Result] : never;

export const nothingRunning = (dataDir: string): FreshetError =>
  new FreshetError(
    `nothing is running in ${resolve(dataDir)}: start \`freshet serve\`, or give its --data-dir`,
  );

/** The folder of the live `serve`. */
export function findServer(dataDir: string): JobFolder {
  const server = serverFolderOf(dataDir);
  if (liveRunOf(server)) return server;
  throw new FreshetError(
    `no server is running in ${server.dataDir}: start one with \`freshet serve --detach\`, or give its --data-dir`,
  );
}

/** A standby hosts no job, and says which server does. */
export function assertNotStandby(dataDir: string): void {
  const standby = liveRunOf(serverFolderOf(dataDir))?.standby;
  if (standby) throw new FreshetError(standby);
}

/** A job of a live `run` or `serve`. `asked` is optional if there is only one. */
export function findLiveJob(dataDir: string, asked?: string): JobFolder {
  const live = jobFoldersIn(dataDir).filter(liveRunOf);
  if (live.length > 0) return chooseJob(live, asked, `what runs in ${resolve(dataDir)}`);
  assertNotStandby(dataDir);
  if (!liveRunOf(serverFolderOf(dataDir))) throw nothingRunning(dataDir);
  throw new FreshetError(`the server of ${resolve(dataDir)} has no topology: deploy one`);
}

function readToken(folder: JobFolder): string {
  try {
    return readFileSync(tokenFileOf(folder), 'utf8');
  } catch (error) {
    const cause = codeOf(error) === 'EACCES' ? 'only the user who started it may' : messageOf(error);
    throw new FreshetError(`cannot use what runs in ${folder.dataDir}: ${cause}`);
  }
}

function lost(error: unknown): never {
  throw new FreshetError(
    `lost touch with the server (${messageOf(error)}): see \`freshet status\`, and try again if need be`,
  );
}

/**
 * `path` is relative to the routes of the job or server that `folder` belongs to. Any status but 200 is an error.
 * Uses `node:http`, because `fetch` would time out on a long command.
 */
async function ask<T>(folder: JobFolder, path: string, body?: string): Promise<T> {
  const url = liveRunOf(folder)?.http;
  if (!url) throw nothingRunning(folder.dataDir);
  const headers = { authorization: `Bearer ${readToken(folder)}`, 'content-type': 'application/json' };
  const { origin, pathname } = new URL(url);
  // The path is given apart from the URL, whose parser would drop a key such as `..`.
  const options = { path: pathname.replace(/\/$/, '') + path, headers, agent: false };
  const sent = request(origin, { ...options, method: body === undefined ? 'GET' : 'POST' });
  const [response] = (await once(sent.end(body), 'response').catch(lost)) as [IncomingMessage];
  const answer = await text(response).catch(lost);
  if (response.statusCode !== 200) throw new FreshetError(answer.trim());
  return JSON.parse(answer) as T;
}

export const getJson = <T>(folder: JobFolder, path: string): Promise<T> => ask(folder, path);

export function sendCommand<Name extends keyof Commands>(
  folder: JobFolder,
  name: Name,
  argument: Signature<Commands[Name]>[0],
): Promise<Signature<Commands[Name]>[1]> {
  return ask(folder, CONTROL_PATH + name, JSON.stringify(argument));
}
