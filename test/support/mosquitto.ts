import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { freePort, programPath, tempDir } from './basics.js';
import { type Server, startServer } from './server.js';

/** For outages of the source's own node, when only the broker holds new readings. */
export const LONG_QUEUE = ['max_queued_messages 1000000'];

/** What Mosquitto logs when it drops a client that has gone silent. */
export const KEEPALIVE_EXPIRED = /has exceeded timeout/;

export interface MosquittoOptions {
  /** More lines for mosquitto.conf. They follow the listener's own line. */
  config?: string[];
  /** Passwords by user name. With these, anonymous clients are refused. */
  users?: Record<string, string>;
  /** The lines of an ACL file. */
  acl?: string[];
}

export type Mosquitto = Server & { url: string; port: number };

function writeLines(file: string, lines: string[]): string {
  writeFileSync(file, `${lines.join('\n')}\n`, { mode: 0o600 });
  return file;
}

export function writePasswords(file: string, users: Record<string, string>): string {
  const lines = Object.entries(users).map((user) => user.join(':'));
  execFileSync('mosquitto_passwd', ['-U', writeLines(file, lines)]);
  return file;
}

/** Starts Mosquitto on exactly these lines of configuration. `wrapper` is that of a `Host`. */
export function runMosquitto(lines: string[], wrapper: string[] = []): Promise<Server> {
  // Started by root, Mosquitto would otherwise become a user that cannot read the temporary files.
  const user = process.getuid?.() === 0 ? ['user root'] : [];
  const file = writeLines(join(tempDir(), 'mosquitto.conf'), [...user, ...lines]);
  const isReady = (log: string): boolean => /mosquitto version \S+ running/.test(log);
  return startServer({ command: [...wrapper, programPath('mosquitto'), '-c', file], isReady });
}

/** Starts Mosquitto on loopback, with the defaults that users have unless `config` says otherwise. */
export async function startMosquitto({ config = [], users, acl }: MosquittoOptions = {}): Promise<Mosquitto> {
  const [dir, port] = [tempDir(), await freePort()];
  const server = await runMosquitto([
    `persistence_location ${dir}/`,
    `allow_anonymous ${!users}`,
    ...(users ? [`password_file ${writePasswords(join(dir, 'passwords'), users)}`] : []),
    ...(acl ? [`acl_file ${writeLines(join(dir, 'acl'), acl)}`] : []),
    `listener ${port} 127.0.0.1`,
    ...config,
  ]);
  return Object.assign(server, { url: `mqtt://127.0.0.1:${port}`, port });
}
