import { join } from 'node:path';
import { Option } from 'commander';
import { FreshetError } from '../platform/errors.js';
import { parseKey, readKeyFile } from '../stores/keys.js';

export interface KeyFlags {
  keyFile?: string;
  dataDir: string;
}

export const keyFileOption = (): Option =>
  new Option(
    '--key-file <file>',
    'the cluster key (default: FRESHET_KEY, or keys/cluster.key in --data-dir)',
  );

export const keyPathOf = ({ keyFile, dataDir }: KeyFlags): string =>
  keyFile ?? join(dataDir, 'keys', 'cluster.key');

/** Returns `undefined` if the user has set up no key. */
export function clusterKeyFrom(flags: KeyFlags, env: NodeJS.ProcessEnv): Buffer | undefined {
  if (flags.keyFile === undefined && env.FRESHET_KEY) return parseKey(env.FRESHET_KEY, 'FRESHET_KEY');
  const key = readKeyFile(keyPathOf(flags));
  if (!key && flags.keyFile !== undefined) throw new FreshetError(`there is no key file ${flags.keyFile}`);
  return key;
}
