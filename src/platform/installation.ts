import { readFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';

/** The folder that holds Freshet's package.json. This module runs from its `dist/src/platform`. */
export const PACKAGE_ROOT = resolve(fileURLToPath(new URL('../../..', import.meta.url)));

const manifest = readFileSync(join(PACKAGE_ROOT, 'package.json'), 'utf8');

export const VERSION = (JSON.parse(manifest) as { version: string }).version;
