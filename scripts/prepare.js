// npm runs this before it packs, when it installs from git or links a folder, and after an install in a checkout.
import { existsSync } from 'node:fs';

const has = (path) => existsSync(new URL(`../${path}`, import.meta.url));

// An installed package has no source, and nothing to build.
if (has('src')) {
  const { install, isInstalled, runNode, TSC } = await import('./setup.js');
  const { npm_command: command, npm_config_omit: omit = '', NODE_ENV } = process.env;
  const isPacking = ['pack', 'publish'].includes(command);
  // Whatever depends on Freshet needs its types, unless npm was told to leave the dev tools out.
  const devTools = isPacking || !(omit.includes('dev') || NODE_ENV === 'production');
  const isReady = isPacking ? isInstalled({ devTools }) : has(devTools ? TSC : 'node_modules/esbuild');
  if (!isReady) install({ devTools });

  runNode('scripts/build.js', '--full');
  if (has(TSC)) runNode(TSC, '--project', 'tsconfig.types.json');
}
