import { stat } from 'node:fs/promises';
import { pause, systemClock } from '../../platform/clock.js';

const POLL_MS = 250;

/**
 * Calls `apply` after each edit to a small file, until `signal` aborts. It calls it once at the start too, for
 * an edit made since the file was first read. A file is left alone until it has stopped changing.
 */
export async function followFile(
  path: string,
  signal: AbortSignal,
  apply: () => void | Promise<void>,
  onError: (error: unknown) => void,
): Promise<void> {
  let [seen, applied]: (string | undefined)[] = [];
  while (!signal.aborted) {
    const version = await stat(path).then(
      ({ ino, size, ctimeMs }) => `${ino} ${size} ${ctimeMs}`,
      () => undefined,
    );
    if (version === seen && version !== applied && !signal.aborted) {
      applied = version;
      await Promise.resolve().then(apply).catch(onError);
    }
    seen = version;
    await pause(systemClock, POLL_MS, signal);
  }
}
