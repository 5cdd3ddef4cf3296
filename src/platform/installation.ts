import { createRequire } from 'node:module';
import { dirname } from 'node:path';

const require = createRequire(import.meta.url);

/** The folder that holds Freshet's package.json. */
export const PACKAGE_ROOT = dirname(require.resolve('freshet/package.json'));

export const VERSION = (require('freshet/package.json') as { version: string }).version;
