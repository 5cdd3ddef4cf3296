import { unwatchFile, watchFile } from 'node:fs';
import { messageOf } from '../../platform/errors.js';
import type { Logger } from '../../platform/logger.js';
import { readTopology } from '../topology-file.js';
import { type Setting, settingFor } from './setting.js';

const POLL_MS = 250;
/** The flags that delete apply to the first version alone. */
const ONLY_ONCE = { fresh: false, discard: [] };

/** Polled, because editors replace a file when they save it, which ends a watch on it. */
function saved(files: readonly string[], signal: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    const end = (): void => {
      for (const file of files) unwatchFile(file, end);
      signal.removeEventListener('abort', end);
      resolve();
    };
    for (const file of files) watchFile(file, { interval: POLL_MS }, end);
    signal.addEventListener('abort', end);
  });
}

/** The next saved version that can run. Until there is one, the version that runs is left alone. */
export async function nextVersion(
  current: Setting,
  log: Logger,
  signal: AbortSignal,
): Promise<Setting | undefined> {
  const files = current.sources.filter((file) => !file.includes('node_modules'));
  let change = saved(files, signal);
  for (await change; !signal.aborted; await change) {
    // Watching goes on during a build, so that a second save is not missed.
    change = saved(files, signal);
    try {
      const file = await readTopology(current.bundle.file);
      if (file.topology.name !== current.topology.name) throw new Error('a new name needs a new run');
      if (file.bundle.code !== current.bundle.code)
        return settingFor(file, { ...current.flags, ...ONLY_ONCE });
    } catch (error) {
      log('error', `${messageOf(error)}; the version before goes on running`);
    }
  }
  return undefined;
}

/** `good` again, in the place of a version that failed. The cure may be saved in a file of either. */
export function restored(good: Setting, failed: Setting): Setting {
  const sources = [...new Set([...good.sources, ...failed.sources])];
  return { ...good, sources, flags: { ...good.flags, ...ONLY_ONCE } };
}
