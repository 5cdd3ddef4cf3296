// `npm run docs [PAGE…]` refreshes the generated parts of the manual.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { root, setUp } from './setup.js';

setUp();
const { allPages, read } = await import('./docs/pages.js');
const { refreshed } = await import('./docs/refresh.js');

const asked = process.argv.slice(2);
for (const page of asked.length > 0 ? asked : allPages()) {
  const text = await refreshed(page);
  if (text === read(page)) continue;
  writeFileSync(join(root, page), text);
  console.log(`refreshed ${page}`);
}
