import { randomBytes } from 'node:crypto';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Cell } from '../support/chart.js';
import { FreshetProcess, RunProcess } from '../support/freshet.js';
import { type Mosquitto, startMosquitto } from '../support/mosquitto.js';

export interface Table {
  title: string;
  header: string[];
  rows: Cell[][];
}

/** One cluster on loopback: its broker, its key, and a data directory for each process. */
export class Site {
  private readonly folder = mkdtempSync(join(tmpdir(), 'freshet-cluster-'));
  private readonly env = { FRESHET_KEY: randomBytes(32).toString('hex') };
  private readonly cleanUps: (() => unknown)[] = [];

  private constructor(readonly broker: Mosquitto) {}

  static async with<T>(measure: (site: Site) => Promise<T>): Promise<T> {
    const site = new Site(await startMosquitto({ config: ['set_tcp_nodelay true'] }));
    try {
      return await measure(site);
    } finally {
      await Promise.all([site.broker.close(), ...site.cleanUps.map((cleanUp) => cleanUp())]);
      rmSync(site.folder, { recursive: true, force: true });
    }
  }

  /** A later `--broker` in `args` overrides the site's. */
  node(name: string, args: string[], env: NodeJS.ProcessEnv = {}): FreshetProcess {
    const flags = ['--name', name, '--data-dir', join(this.folder, name), '--broker', this.broker.url];
    const node = new FreshetProcess(['node', ...flags, ...args], { env: { ...this.env, ...env } });
    this.atEnd(() => node.kill());
    return node;
  }

  run(file: string, nodes: object[]): RunProcess {
    const cluster = this.write('cluster.json', JSON.stringify({ nodes }));
    const args = ['--cluster', cluster, '--broker', this.broker.url, '--fresh'];
    const run = new RunProcess(file, args, { env: this.env, dataDir: join(this.folder, 'coordinator') });
    this.atEnd(() => run.kill());
    return run;
  }

  write(name: string, text: string): string {
    writeFileSync(join(this.folder, name), text);
    return join(this.folder, name);
  }

  atEnd(cleanUp: () => unknown): void {
    this.cleanUps.push(cleanUp);
  }
}
