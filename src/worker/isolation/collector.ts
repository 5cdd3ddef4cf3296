import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { systemClock } from '../../platform/clock.js';

const SOON_MS = 1_000;

let collect: NodeJS.GCFunction | undefined;
let isDue = false;

/** V8's garbage collector, as `--expose-gc` gives it. */
export function collector(): NodeJS.GCFunction {
  if (!collect) setFlagsFromString('--expose-gc');
  return (collect ??= runInNewContext('gc') as NodeJS.GCFunction);
}

/** Frees what an unloaded version held. V8 would let dozens of them pile up before its next full collection. */
export function collectSoon(): void {
  if (isDue) return;
  isDue = true;
  systemClock.after(SOON_MS, () => {
    isDue = false;
    collector()();
  });
}
