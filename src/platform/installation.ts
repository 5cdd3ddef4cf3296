import { createRequire } from 'node:module';
import { join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';

const require = createRequire(import.meta.url);

/** The folder that holds Freshet's package.json. This module runs from its `dist/src/platform`. */
export const PACKAGE_ROOT = resolve(fileURLToPath(new URL('../../..', import.meta.url)));

export const VERSION = (require(join(PACKAGE_ROOT, 'package.json')) as { version: string }).version;
