// npm runs this before it packs, when it installs from git or links a folder, and after an install in a checkout.
import { existsSync } from 'node:fs';

const has = (path) => existsSync(new URL(`../${path}`, import.meta.url));
const TSC = 'node_modules/typescript/bin/tsc';

// An installed package has no source, and nothing to build.
if (has('src')) {
  const { install, isInstalled, runNode } = await import('./setup.js');
  // A checkout that was installed with --omit=dev can run without types. A package must have them.
  const isPacking = ['pack', 'publish'].includes(process.env.npm_command);
  if (isPacking ? !isInstalled({ devTools: true }) : !has('node_modules/esbuild')) install();

  runNode('scripts/build.js', '--full');
  if (has(TSC)) runNode(TSC, '--project', 'tsconfig.types.json');
}
