// Where a simulated run keeps apart from a live one. Whoever writes there and whoever reads must agree.
import { join } from 'node:path';

export const SIMULATED = 'simulated';

/** What goes before a run's MQTT topics, and before its topology's name. */
export const prefixFor = (simulated: boolean): string => (simulated ? `${SIMULATED}/` : '');

/** The part of a data directory that a run uses. */
export const dataDirFor = (dataDir: string, simulated: boolean): string =>
  join(dataDir, simulated ? SIMULATED : '');
