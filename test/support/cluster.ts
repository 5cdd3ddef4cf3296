import { randomBytes } from 'node:crypto';
import { tempDir, tempFile } from './basics.js';
import { spawnVerb, type VerbProcess } from './cli.js';
import { type RunOptions, type RunProcess, spawnRun } from './run.js';

/** Entries of a cluster file. */
export const remote = (...ids: string[]): object[] => ids.map((id) => ({ id, remote: true }));

/** Starts remote nodes and runs that share a key and a broker. A `Host` can be given as their options. */
export class Cluster {
  readonly key = randomBytes(32).toString('hex');

  constructor(
    private readonly brokerFlags: string[],
    private readonly env: NodeJS.ProcessEnv = {},
  ) {}

  /** A `--broker` in `args` overrides the cluster's. */
  node(name: string, args: string[] = [], options: RunOptions = {}): VerbProcess {
    const flags = ['--name', name, '--data-dir', options.dataDir ?? tempDir(), ...this.brokerFlags];
    return spawnVerb(['node', ...flags, ...args], this.withKey(options));
  }

  run(file: string, nodes: object[], args: string[] = [], options: RunOptions = {}): RunProcess {
    const flags = ['--cluster', tempFile('cluster.json', { nodes }), ...this.brokerFlags];
    return spawnRun(file, [...flags, ...args], this.withKey(options));
  }

  private withKey(options: RunOptions): RunOptions {
    return { ...options, env: { FRESHET_KEY: this.key, ...this.env, ...options.env } };
  }
}
