import { execFileSync, spawn, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir, userInfo } from 'node:os';
import { delimiter, join } from 'node:path';
import { freePort } from './ports.js';

export interface MosquittoOptions {
  /** More lines for mosquitto.conf. They follow the listener's own line. */
  config?: string[];
  port?: number;
  /** Passwords by user name. With these, anonymous clients are refused. */
  users?: Record<string, string>;
  /** The lines of an ACL file. */
  acl?: string[];
}

/** A private Mosquitto on loopback, with the defaults that users have unless `config` says otherwise. */
export class Mosquitto {
  readonly url: string;
  /** What it has logged since it last started. */
  log = '';
  private child: ChildProcess | undefined;
  private readonly folder = mkdtempSync(join(tmpdir(), 'freshet-mosquitto-'));

  constructor(
    readonly port: number,
    { config = [], users, acl }: MosquittoOptions = {},
  ) {
    this.url = `mqtt://127.0.0.1:${port}`;
    const lines = [
      // Started by root, it would become a user that cannot read this folder.
      ...(process.getuid?.() === 0 ? [`user ${userInfo().username}`] : []),
      `persistence_location ${this.folder}/`,
      `allow_anonymous ${!users}`,
      ...(users ? [`password_file ${this.writePasswords(users)}`] : []),
      ...(acl ? [`acl_file ${this.write('acl', acl)}`] : []),
      `listener ${port} 127.0.0.1`,
      ...config,
    ];
    this.write('mosquitto.conf', lines);
  }

  get pid(): number | undefined {
    return this.child?.pid;
  }

  /** Resolves once it is listening. */
  async start(): Promise<void> {
    if (this.child) return;
    // Debian keeps it in sbin, which a user's PATH lacks.
    const env = { ...process.env, PATH: `${process.env.PATH}${delimiter}/usr/sbin` };
    const child = spawn('mosquitto', ['-c', join(this.folder, 'mosquitto.conf')], {
      env,
      stdio: ['ignore', 'ignore', 'pipe'],
    });
    const kill = (): void => void child.kill('SIGKILL');
    process.once('exit', kill);
    this.child = child;
    this.log = '';
    await new Promise<void>((resolve, reject) => {
      child.stderr.on('data', (text: Buffer) => {
        this.log = (this.log + text.toString()).slice(-100_000);
        if (/mosquitto version \S+ running/.test(this.log)) resolve();
      });
      child.once('error', reject).once('close', () => {
        process.off('exit', kill);
        this.child = undefined;
        reject(new Error(`Mosquitto did not start:\n${this.log}`));
      });
    });
  }

  /** It can be started again, on the same port. */
  async stop(signal: NodeJS.Signals = 'SIGTERM'): Promise<void> {
    const { child } = this;
    if (!child) return;
    const closed = once(child, 'close');
    child.kill(signal);
    // A signal that comes just as it starts can be missed.
    const again = setInterval(() => child.kill(signal), 200);
    await closed.finally(() => clearInterval(again));
  }

  async restart(signal?: NodeJS.Signals): Promise<void> {
    await this.stop(signal);
    await this.start();
  }

  /** Stops it for good, and removes its files. */
  async close(): Promise<void> {
    await this.stop('SIGKILL');
    rmSync(this.folder, { recursive: true, force: true });
  }

  private write(name: string, lines: string[]): string {
    const file = join(this.folder, name);
    writeFileSync(file, `${lines.join('\n')}\n`, { mode: 0o600 });
    return file;
  }

  private writePasswords(users: Record<string, string>): string {
    const file = this.write(
      'passwords',
      Object.entries(users).map((user) => user.join(':')),
    );
    execFileSync('mosquitto_passwd', ['-U', file]);
    return file;
  }
}

export async function startMosquitto(options: MosquittoOptions = {}): Promise<Mosquitto> {
  const broker = new Mosquitto(options.port ?? (await freePort()), options);
  await broker.start();
  return broker;
}
