// `serve --detach` starts the same command again in the background, and reports on it until it serves or fails.
import { fork } from 'node:child_process';
import { FreshetError, UsageError } from '../platform/errors.js';
import type { OutputLine } from './output-file.js';

const MARKER = 'FRESHET_DETACHED';

export interface Addresses {
  pid: number;
  broker: string;
  http: string;
}

type Report = { line: OutputLine } | { addresses: Addresses } | { error: string; isUsage: boolean };

export interface Launcher {
  /** Does nothing once the launcher has gone. */
  send(report: Report): void;
}

/** The process that started this one in the background, if there is one. */
export function findLauncher(): Launcher | undefined {
  if (!process.env[MARKER]) return undefined;
  delete process.env[MARKER];
  return { send: (report) => void (process.connected && process.send!(report, () => {})) };
}

/** `onLine` gets the server's output until it serves. */
export async function launch(onLine: (line: OutputLine) => void): Promise<Addresses> {
  // Under `npm start`, a server would stop when its parent exits.
  const env = { ...process.env, [MARKER]: '1', npm_lifecycle_event: undefined };
  const child = fork(process.argv[1]!, process.argv.slice(2), {
    env,
    detached: true,
    stdio: ['ignore', 'ignore', 'ignore', 'ipc'],
  });
  const addresses = await new Promise<Addresses>((resolve, reject) => {
    child.on('error', reject);
    child.on('close', (code, signal) => reject(new FreshetError(`the server ended with ${signal ?? code}`)));
    child.on('message', (report: Report) => {
      if ('line' in report) onLine(report.line);
      else if ('addresses' in report) resolve(report.addresses);
      else reject(new (report.isUsage ? UsageError : FreshetError)(report.error));
    });
  });
  child.disconnect();
  child.unref();
  return addresses;
}
