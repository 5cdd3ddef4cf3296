import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { PACKAGE_ROOT } from '../../src/platform/installation.js';
import { RunProcess } from '../support/freshet.js';
import { type Mosquitto, startMosquitto } from '../support/mosquitto.js';
import { NumberedClient } from '../support/numbered.js';
import type { Hindrance } from './hindered.js';

/** A broker, an outside client and a folder, for one experiment. */
export interface Rig {
  broker: Mosquitto;
  client: NumberedClient;
  /** A path in the experiment's folder. */
  path: (name: string) => string;
  /** Starts `smooth`, or its hindered form, and resolves when it is ready. */
  start: (options?: { hindrance?: Hindrance; args?: string[] }) => Promise<RunProcess>;
}

/** `config` holds the lines in which Mosquitto differs from its defaults. */
export async function withRig<T>(config: string[], experiment: (rig: Rig) => Promise<T>): Promise<T> {
  const folder = mkdtempSync(join(tmpdir(), 'freshet-faults-'));
  const broker = await startMosquitto({ config });
  const client = await NumberedClient.connect(broker.url);
  const runs: RunProcess[] = [];
  const path = (name: string): string => join(folder, name);
  const start: Rig['start'] = async ({ hindrance, args = [] } = {}) => {
    const file = hindrance ? join(PACKAGE_ROOT, 'bench/faults/hindered.ts') : 'smooth';
    const env = { HINDRANCE: JSON.stringify(hindrance ?? {}) };
    const run = new RunProcess(file, ['--broker', broker.url, ...args], { dataDir: path('data'), env });
    runs.push(run);
    await run.ready();
    return run;
  };
  try {
    return await experiment({ broker, client, path, start });
  } finally {
    await Promise.all([client.close(), ...runs.map((run) => run.kill())]);
    await broker.close();
    rmSync(folder, { recursive: true, force: true });
  }
}
