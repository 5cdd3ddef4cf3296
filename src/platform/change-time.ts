import { existsSync, statSync } from 'node:fs';

/** When a file was last written or replaced, if it is there. */
export const changeTimeOf = (file: string): number | undefined =>
  existsSync(file) ? statSync(file, { throwIfNoEntry: false })?.ctimeMs : undefined;
