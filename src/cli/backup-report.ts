import { FreshetError } from '../platform/errors.js';
import type { BackupOutcome } from '../tools/backup/backup.js';
import { counted } from './format.js';
import { printJson, warn } from './output.js';
import { exitSoon, stopOnSignal } from './signals.js';

/** Runs a backup or a restore, which Ctrl-C may interrupt, and prints its outcome. */
export async function reportCopy(
  copy: (signal: AbortSignal) => Promise<BackupOutcome>,
  { did, to, json }: { did: string; to: string; json: boolean | undefined },
): Promise<void> {
  const { signal } = stopOnSignal();
  const { time, files, bytes, warnings } = await copy(signal).catch((error: unknown) => {
    // A connection to a store that has refused the login may stay open for a minute.
    exitSoon();
    throw signal.aborted ? new FreshetError(`interrupted, so ${to} is unchanged`) : error;
  });
  for (const warning of warnings) warn(warning);
  if (json) return printJson({ time, files, bytes, warnings });
  const size = `${(bytes / 1e6).toFixed(1)} MB`;
  console.log(`${did} ${counted(files, 'file')} (${size}) to ${to}, as of ${new Date(time).toISOString()}.`);
}
