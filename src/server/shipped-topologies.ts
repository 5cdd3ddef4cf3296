// The topologies that come with Freshet. Every command loads this file, so it imports little.
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { PACKAGE_ROOT } from '../platform/installation.js';

export const SHIPPED = join(PACKAGE_ROOT, 'topologies');

export const shippedNames = (): string[] =>
  readdirSync(SHIPPED).flatMap((file) => /^([\w-]+)\.ts$/.exec(file)?.[1] ?? []);
